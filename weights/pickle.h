#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace milgrad {

// One value of a pickle, as a description: nothing is imported or called.
struct Pickled {
  enum Kind {
    kOther,    // None, a float or a huge integer.
    kInteger,  // Also a bool.
    kText,
    kGlobal,   // `text` is its name without the module.
    kList,     // Also a tuple.
    kDict,     // `items` alternate keys and values.
    kStorage,  // `items` are "storage", type, key, device, count.
    kTensor,   // `items` are storage, offset, shape, strides.
  };
  Kind kind = kOther;
  int64_t integer = 0;
  std::string_view text;
  std::vector<Pickled*> items;
};

// Reads the part of the pickle format that PyTorch uses for tensors and dictionaries of them.
class PickleReader {
 public:
  // The values point into `bytes` and into this reader.
  PickleReader(std::string_view bytes, std::string source) : rest_(bytes), source_(std::move(source)) {}

  const Pickled& next_pickle();
  std::string_view next_bytes(uint64_t count);
  uint64_t next_unsigned(int bytes);

  // Item `index` of `parent`, which must be of `kind`.
  const Pickled& item(const Pickled& parent, size_t index, Pickled::Kind kind) const;
  std::string_view name(const Pickled& parent, size_t index) const;  // An item that is short text.
  void expect(bool condition) const;

  // The type's name for the key of each storage met so far.
  const std::map<std::string_view, std::string_view>& storage_types() const { return storage_types_; }

 private:
  void push(Pickled value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  Pickled& top();
  std::vector<Pickled*> pop(size_t count);
  std::vector<Pickled*> pop_to_mark();
  void extend(Pickled::Kind kind, const std::vector<Pickled*>& items);
  void push_integer(int bytes);
  void push_global(std::string_view module, std::string_view name);
  void reduce();
  std::string_view next_line();

  std::string_view rest_;
  std::string source_;
  std::deque<Pickled> values_;  // Owns every value, so that cycles and deep nesting cost nothing to free.
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<std::string_view, std::string_view> storage_types_;
  int64_t work_ = 0;
};

}  // namespace milgrad
