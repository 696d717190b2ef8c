#include "milgrad/weights/pytorch.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/mapped_file.h"
#include "milgrad/weights/files/zip_file.h"
#include "milgrad/weights/pickle.h"

namespace milgrad {
namespace {

constexpr uint64_t kMaxPickleBytes = 64 << 20;
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
// In the order of StoredType.
constexpr std::array<std::string_view, 10> kStorageNames = {
    "DoubleStorage", "FloatStorage", "HalfStorage", "BFloat16Storage", "LongStorage",
    "IntStorage",    "ShortStorage", "CharStorage", "ByteStorage",     "BoolStorage"};

// Where a tensor's elements lie in a storage.
struct StorageView {
  StoredTensor tensor;
  std::string key;
  int64_t offset = 0;
  std::vector<int64_t> strides;
};

std::vector<int64_t> row_major_strides(const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (int64_t i = std::ssize(shape) - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

StoredType storage_type(std::string_view name, const std::string& source) {
  const size_t known = std::ranges::find(kStorageNames, name) - kStorageNames.begin();
  require(known < kStorageNames.size(), "{}: tensors in a {:.80} are not supported", source, name);
  return static_cast<StoredType>(known);
}

StorageView parse_view(const PickleReader& pickle, const Pickled& tensor, const std::string& source) {
  const auto integers = [&](size_t index) {
    const Pickled& list = pickle.item(tensor, index, Pickled::kList);
    std::vector<int64_t> values(list.items.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = pickle.item(list, i, Pickled::kInteger).integer;
    return values;
  };
  constexpr size_t kStorage = 0, kOffset = 1, kShape = 2, kStrides = 3;  // A tensor's arguments.
  constexpr size_t kType = 1, kKey = 2, kStorageView = 5;                // A storage's.
  const Pickled& storage = pickle.item(tensor, kStorage, Pickled::kStorage);
  require(storage.items.size() <= kStorageView || storage.items[kStorageView]->kind == Pickled::kOther,
          "{}: saved with storage views by PyTorch before 0.4; load it and save it again", source);
  StorageView view{{storage_type(pickle.item(storage, kType, Pickled::kGlobal).text, source), integers(kShape)},
                   std::string(pickle.name(storage, kKey)),
                   pickle.item(tensor, kOffset, Pickled::kInteger).integer,
                   integers(kStrides)};
  pickle.expect(checked_count(view.tensor.shape) >= 0 && view.strides.size() == view.tensor.shape.size() &&
                view.offset >= 0);
  return view;
}

std::map<std::string, StorageView> find_views(const PickleReader& pickle, const Pickled& saved,
                                              const std::string& source) {
  if (saved.kind == Pickled::kTensor) return {{"", parse_view(pickle, saved, source)}};
  require(saved.kind == Pickled::kDict, "{}: holds neither a tensor nor a state dict", source);
  const Pickled* dict = &saved;
  for (size_t i = 0; i < saved.items.size(); i += 2) {
    const std::string_view key = saved.items[i]->text;
    const bool names_weights = key == "state_dict" || key == "model_state_dict" || key == "model";
    if (names_weights && saved.items[i + 1]->kind == Pickled::kDict) dict = saved.items[i + 1];
  }
  std::map<std::string, StorageView> views;
  for (size_t i = 0; i < dict->items.size(); i += 2) {
    if (dict->items[i + 1]->kind != Pickled::kTensor) continue;
    const std::string_view name = pickle.name(*dict, i);
    views[std::string(name)] = parse_view(pickle, *dict->items[i + 1], source);
  }
  require(!views.empty(), "{}: holds no tensors", source);
  return views;
}

// Points the view's tensor at `storage`, or at a row-major copy that is paid for from `budget`.
void attach_storage(StorageView& view, const StoredTensor& storage, uint64_t& budget, const std::string& source) {
  StoredTensor& tensor = view.tensor;
  const size_t width = element_size(tensor.type);
  const size_t count = checked_count(tensor.shape);
  if (count == 0) return;
  const std::vector<int64_t> dense = row_major_strides(tensor.shape);
  bool contiguous = true;
  __int128 last = view.offset;
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    require(view.strides[axis] >= 0, "{}: damaged: a tensor has a negative stride", source);
    last += static_cast<__int128>(view.strides[axis]) * (tensor.shape[axis] - 1);
    contiguous &= tensor.shape[axis] == 1 || view.strides[axis] == dense[axis];
  }
  require(last < storage.bytes.size() / width, "{}: damaged: a tensor reaches beyond its storage", source);
  if (contiguous) {
    tensor.bytes = storage.bytes.subspan(view.offset * width, count * width);
    tensor.owner = storage.owner;
    return;
  }
  require(count * width <= budget, "{}: its tensors expand over the limit for a file of its size", source);
  budget -= count * width;
  const auto copy = std::make_shared<std::vector<std::byte>>(count * width);
  for (size_t i = 0; i < count; ++i) {
    int64_t from = view.offset;
    for (size_t axis = 0; axis < dense.size(); ++axis)
      from += i / dense[axis] % tensor.shape[axis] * view.strides[axis];
    std::memcpy(copy->data() + i * width, storage.bytes.data() + from * width, width);
  }
  tensor.bytes = *copy;
  tensor.owner = copy;
}

// Five pickles: magic, version, system, the object and its storages' keys. Then each storage: a count and its data.
std::map<std::string, StorageView> read_legacy_container(const MappedFile& file, uint64_t budget,
                                                         const std::string& source) {
  PickleReader pickle(file.text(), source);
  for (int preamble = 0; preamble < 3; ++preamble) pickle.next_pickle();
  auto views = find_views(pickle, pickle.next_pickle(), source);
  const Pickled& keys = pickle.next_pickle();
  std::map<std::string_view, StoredTensor> storages;
  for (size_t i = 0; i < keys.items.size(); ++i) {
    const std::string_view key = pickle.name(keys, i);
    const uint64_t count = pickle.next_unsigned(8);
    pickle.expect(count <= UINT64_MAX / 8 && pickle.storage_types().contains(key));
    const StoredType type = storage_type(pickle.storage_types().at(key), source);
    const std::string_view bytes = pickle.next_bytes(count * element_size(type));
    storages[key] = {.bytes = std::as_bytes(std::span(bytes)), .owner = file.owner};
  }
  for (auto& [name, view] : views) attach_storage(view, storages[view.key], budget, source);
  return views;
}

std::map<std::string, StorageView> read_zip_container(const std::string& source, uint64_t budget, Contents contents) {
  const ZipReader zip(source);
  const std::string root = zip.first_name().substr(0, zip.first_name().find('/') + 1);
  require(zip.has(root + "data.pkl"), "{}: a zip file, but not PyTorch's", source);
  require(!zip.has(root + "byteorder") || zip.read(root + "byteorder", 16) == "little",
          "{}: big-endian files are not supported", source);
  const std::string program = zip.read(root + "data.pkl", kMaxPickleBytes);
  PickleReader pickle(program, source);
  auto views = find_views(pickle, pickle.next_pickle(), source);
  std::map<std::string, StoredTensor> storages;
  for (auto& [name, view] : views) {
    if (contents == Contents::kShapesOnly) {
      require(checked_count(view.tensor.shape) <= int64_t(budget), "{}: damaged: a shape is beyond its size", source);
      continue;
    }
    StoredTensor& storage = storages[view.key];
    if (!storage.owner) {
      const auto bytes = std::make_shared<std::string>(zip.read(root + "data/" + view.key, budget));
      budget -= bytes->size();
      storage = {.bytes = std::as_bytes(std::span(*bytes)), .owner = bytes};
    }
    attach_storage(view, storage, budget, source);
  }
  return views;
}

// These write the instructions that pickle.cpp names.
std::string pickled_integer(int64_t value) {
  return std::string("\x8a\x08").append(reinterpret_cast<char*>(&value), 8);
}

std::string pickled_text(const std::string& text) {
  auto size = static_cast<uint32_t>(text.size());
  return std::string("X").append(reinterpret_cast<char*>(&size), 4) + text;
}

std::string pickled_tuple(const std::vector<int64_t>& values) {
  std::string tuple = "(";
  for (const int64_t value : values) tuple += pickled_integer(value);
  return tuple + "t";
}

}  // namespace

bool starts_as_pytorch(std::string_view bytes) {
  constexpr size_t kMagicWithin = 32;  // What comes before it depends on the pickle's protocol.
  const bool legacy = bytes.starts_with("\x80") && bytes.substr(0, kMagicWithin).find(kLegacyMagic) != bytes.npos;
  return legacy || starts_as_zip(bytes);
}

StateDict read_pytorch(const std::filesystem::path& path, Contents contents) {
  const MappedFile file(path);
  StateDict state{.source = path.string()};
  require(starts_as_pytorch(file.text()), "{}: not a PyTorch file", state.source);
  // Compression and strides can make tensors larger than their file. This is the most that they may take.
  constexpr uint64_t kMostExpansion = 4;
  constexpr uint64_t kAllowedForAnyFile = 64 << 20;
  const uint64_t budget = kMostExpansion * file.bytes.size() + kAllowedForAnyFile;
  auto views = starts_as_zip(file.text()) ? read_zip_container(state.source, budget, contents)
                                          : read_legacy_container(file, budget, state.source);
  for (auto& [name, view] : views) state.tensors[name] = std::move(view.tensor);
  return state;
}

// Python's pickler follows each name that it looks up with a memo, and ours doesn't.
bool is_our_pytorch(std::string_view start) { return start.find("\nOrderedDict\n)R(") != start.npos; }

void write_pytorch(const Destination& destination, const StateDict& state) {
  constexpr std::string_view kEmptyDict = "ccollections\nOrderedDict\n)R";
  std::vector<std::pair<std::string, std::string_view>> entries = {{"archive/data.pkl", ""},
                                                                   {"archive/version", "3\n"}};
  std::string program = fmt::format("\x80\x02{}(", kEmptyDict);
  for (const auto& [name, tensor] : state.tensors) {
    const std::string key = std::to_string(entries.size() - 2);
    const std::string storage =
        fmt::format("({}ctorch\n{}\n{}{}{}tQ", pickled_text("storage"), kStorageNames.at(size_t(tensor.type)),
                    pickled_text(key), pickled_text("cpu"), pickled_integer(tensor.count()));
    program += fmt::format("{}ctorch._utils\n_rebuild_tensor_v2\n({}{}{}{}\x89{}tR", pickled_text(name), storage,
                           pickled_integer(0), pickled_tuple(tensor.shape),
                           pickled_tuple(row_major_strides(tensor.shape)), kEmptyDict);
    entries.push_back(
        {"archive/data/" + key, {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()}});
  }
  program += "u.";
  entries[0].second = program;
  write_zip(destination, entries);
}

}  // namespace milgrad
