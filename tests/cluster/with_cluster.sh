#!/bin/bash
# with_cluster.sh BUILD COMMAND... runs COMMAND beside a one-node Slurm, with Open MPI and BUILD's MPI module at hand.
# All of it lives in namespaces of its own. Their only network is loopback, and when COMMAND or this script ends, however
# that happens, the kernel ends every process in them.
set -euo pipefail

if [ "$1" != --inside ]; then
  build=$1
  shift
  sh "$(dirname "$0")/../../cmake/install-packages.sh" iproute2 libopenmpi-dev munge openmpi-bin slurm-client slurmctld slurmd
  if [ ! -e "$build/lib/libmilgrad_mpi.so" ]; then
    cmake -DMILGRAD_MPI=ON "$build" --log-level=WARNING
    cmake --build "$build" --target milgrad_mpi
  fi
  isolated=(unshare --net --uts --ipc --pid --mount-proc --kill-child)
  [ "$(id -u)" = 0 ] || isolated=(sudo "${isolated[@]}")
  "${isolated[@]}" true || { echo "Skipped: this system allows no namespaces." && exit 77; }
  exec "${isolated[@]}" bash "$0" --inside "$@"
fi
shift

# Slurm resolves no name unless there is an address besides 127.0.0.1.
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount -t tmpfs -o mode=755 none /run
state=/run/cluster
mkdir -p $state/{controller,node}
export SLURM_CONF=$state/slurm.conf OMP_WAIT_POLICY=passive
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo
cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$state/munge,cred_expire=5
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost CPUs=4 RealMemory=100000
PartitionName=test Nodes=localhost Default=YES
END

mungekey --keyfile=$state/key
munged --key-file=$state/key --socket=$state/munge --pid-file=$state/munge.pid --log-file=$state/munge.log \
  --seed-file=$state/seed
slurmctld
slurmd
trap 'tail -n 20 $state/*.log' ERR
timeout 60 sh -c 'until sinfo --noheader --format=%t | grep -qx idle; do sleep 0.2; done'
"$@"
