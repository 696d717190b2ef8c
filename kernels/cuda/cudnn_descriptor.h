#pragma once

#include <cudnn.h>

#include <memory>
#include <vector>

#include "milgrad/kernels/error.h"

namespace milgrad::cuda {

inline void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char detail[512] = {};
  cudnnGetLastErrorString(detail, sizeof detail);
  fail("cuDNN failed: {} {}", cudnnGetErrorString(status), detail);
}

// One of the descriptors that cuDNN's graph API is made of. It keeps alive those that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(type, &made));
    raw_ = {made, cudnnBackendDestroyDescriptor};
  }

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  template <class Value>
  Descriptor& set_all(Name name, Type type, const std::vector<Value>& values) {
    check(cudnnBackendSetAttribute(raw(), name, type, std::ssize(values), static_cast<const void*>(values.data())));
    return *this;
  }
  template <class Value>
  Descriptor& set(Name name, Type type, Value value) {
    check(cudnnBackendSetAttribute(raw(), name, type, 1, static_cast<const void*>(&value)));
    return *this;
  }
  Descriptor& set_integers(Name name, const std::vector<int64_t>& values) {
    return set_all(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& refer(Name name, const std::vector<Descriptor>& others) {
    referred_.insert(referred_.end(), others.begin(), others.end());
    return set_all(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws(others));
  }

  bool try_finalize() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }
  Descriptor& finalize() {
    check(cudnnBackendFinalize(raw()));
    return *this;
  }

  // Both give at most `limit` values.
  template <class Value>
  std::vector<Value> get(Name name, Type type, int64_t limit) const {
    std::vector<Value> values(limit);
    int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, limit, &count, values.data()));
    values.resize(std::min(count, limit));
    return values;
  }
  std::vector<Descriptor> get_descriptors(Name name, cudnnBackendDescriptorType_t type, int64_t limit) const {
    std::vector<Descriptor> made;  // cuDNN fills descriptors that the caller has created.
    while (std::ssize(made) < limit) made.emplace_back(type).referred_ = {*this};
    int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, &count,
                                   static_cast<void*>(raws(made).data())));
    made.erase(made.begin() + std::min(count, limit), made.end());
    return made;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> raws(const std::vector<Descriptor>& descriptors) {
    std::vector<cudnnBackendDescriptor_t> all(descriptors.size());
    for (size_t i = 0; i < all.size(); ++i) all[i] = descriptors[i].raw();
    return all;
  }

  std::vector<Descriptor> referred_;
  std::shared_ptr<void> raw_;
};

}  // namespace milgrad::cuda
