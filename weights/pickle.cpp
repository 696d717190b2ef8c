#include "milgrad/weights/pickle.h"

#include <cstring>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr int64_t kMaxPickleWork = 1'000'000;  // Instructions and copied items. A tensor takes about 40.
constexpr size_t kMaxNameBytes = 512;
constexpr size_t kMostTensorArguments = 7;  // Of torch._utils._rebuild_tensor_v2.

// The instructions that a state dict needs, under the names that Python's pickle module gives them.
enum class Opcode : uint8_t {
  kProto = 0x80,
  kFrame = 0x95,
  kStop = '.',
  kMark = '(',
  kNone = 'N',
  kBinFloat = 'G',
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kBinInt = 'J',
  kLong1 = 0x8a,
  kShortBinString = 'U',
  kShortBinUnicode = 0x8c,
  kBinString = 'T',
  kBinUnicode = 'X',
  kEmptyDict = '}',
  kEmptyList = ']',
  kEmptyTuple = ')',
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTuple = 't',
  kAppend = 'a',
  kAppends = 'e',
  kSetItem = 's',
  kSetItems = 'u',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kMemoize = 0x94,
  kBinGet = 'h',
  kLongBinGet = 'j',
  kReduce = 'R',
  kBuild = 'b',
  kBinPersId = 'Q',
  kGlobal = 'c',
  kStackGlobal = 0x93,
};

}  // namespace

void PickleReader::expect(bool condition) const { require(condition, "{}: damaged, or not a PyTorch file", source_); }

const Pickled& PickleReader::item(const Pickled& parent, size_t index, Pickled::Kind kind) const {
  expect(index < parent.items.size() && parent.items[index]->kind == kind);
  return *parent.items[index];
}

std::string_view PickleReader::name(const Pickled& parent, size_t index) const {
  const std::string_view text = item(parent, index, Pickled::kText).text;
  require(text.size() <= kMaxNameBytes, "{}: a name is over the limit of {} bytes", source_, kMaxNameBytes);
  return text;
}

std::string_view PickleReader::next_bytes(uint64_t count) {
  require(count <= rest_.size(), "{}: the file is cut short", source_);
  const std::string_view bytes = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return bytes;
}

uint64_t PickleReader::next_unsigned(int bytes) {
  uint64_t value = 0;
  std::memcpy(&value, next_bytes(bytes).data(), bytes);
  return value;
}

std::string_view PickleReader::next_line() {
  const std::string_view line = next_bytes(rest_.find('\n'));
  next_bytes(1);
  return line;
}

Pickled& PickleReader::top() {
  expect(!stack_.empty());
  return *stack_.back();
}

std::vector<Pickled*> PickleReader::pop(size_t count) {
  expect(count <= stack_.size());
  std::vector<Pickled*> items(stack_.end() - count, stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<Pickled*> PickleReader::pop_to_mark() {
  expect(!marks_.empty());
  const size_t mark = marks_.back();
  marks_.pop_back();
  return pop(stack_.size() - mark);
}

void PickleReader::extend(Pickled::Kind kind, const std::vector<Pickled*>& items) {
  expect(top().kind == kind && (kind != Pickled::kDict || items.size() % 2 == 0));
  top().items.insert(top().items.end(), items.begin(), items.end());
}

void PickleReader::push_integer(int bytes) {
  if (bytes > 8) return push({.text = next_bytes(bytes)});
  // Shifting up and back down extends the sign.
  const int unused_bits = bytes == 0 ? 0 : 64 - 8 * bytes;
  const auto at_the_top = static_cast<int64_t>(next_unsigned(bytes) << unused_bits);
  push({Pickled::kInteger, at_the_top >> unused_bits});
}

void PickleReader::push_global(std::string_view module, std::string_view name) {
  const bool known = (module == "collections" && name == "OrderedDict") ||
                     (module == "torch" && name.ends_with("Storage")) ||
                     (module == "torch._utils" &&
                      (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2" || name == "_rebuild_parameter"));
  require(known, "{}: refused, since it needs the Python object {:.80}.{:.80}; save model.state_dict() alone", source_,
          module, name);
  push({.kind = Pickled::kGlobal, .text = name});
}

void PickleReader::reduce() {
  const Pickled call{.items = pop(2)};
  const std::string_view function = item(call, 0, Pickled::kGlobal).text;
  const Pickled& arguments = item(call, 1, Pickled::kList);
  if (function == "OrderedDict") {
    push({Pickled::kDict});
    if (arguments.items.empty()) return;
    for (const Pickled* pair : item(arguments, 0, Pickled::kList).items) {  // As Python 2 saved it.
      expect(pair->items.size() == 2);
      extend(Pickled::kDict, pair->items);
      ++work_;
    }
  } else if (function == "_rebuild_parameter") {
    push(item(arguments, 0, Pickled::kTensor));
  } else {
    expect(function.starts_with("_rebuild_tensor") && arguments.items.size() <= kMostTensorArguments);
    push({.kind = Pickled::kTensor, .items = arguments.items});
  }
}

const Pickled& PickleReader::next_pickle() {
  std::map<uint64_t, Pickled*> memo;
  const auto remember = [&](uint64_t slot) { memo[slot] = &top(); };
  const auto recall = [&](uint64_t slot) {
    expect(memo.contains(slot));
    stack_.push_back(memo[slot]);
  };
  while (++work_ <= kMaxPickleWork) {
    const uint64_t code = next_unsigned(1);
    switch (static_cast<Opcode>(code)) {
      case Opcode::kProto: next_bytes(1); break;
      case Opcode::kFrame: next_bytes(8); break;
      case Opcode::kStop: return *pop(1)[0];
      case Opcode::kMark: marks_.push_back(stack_.size()); break;
      case Opcode::kNone: push({}); break;
      case Opcode::kBinFloat: push({.text = next_bytes(8)}); break;
      case Opcode::kNewTrue: push({Pickled::kInteger, 1}); break;
      case Opcode::kNewFalse: push({Pickled::kInteger, 0}); break;
      case Opcode::kBinInt1: push({Pickled::kInteger, static_cast<int64_t>(next_unsigned(1))}); break;
      case Opcode::kBinInt2: push({Pickled::kInteger, static_cast<int64_t>(next_unsigned(2))}); break;
      case Opcode::kBinInt: push_integer(4); break;
      case Opcode::kLong1: push_integer(next_unsigned(1)); break;
      case Opcode::kShortBinString:
      case Opcode::kShortBinUnicode: push({.kind = Pickled::kText, .text = next_bytes(next_unsigned(1))}); break;
      case Opcode::kBinString:
      case Opcode::kBinUnicode: push({.kind = Pickled::kText, .text = next_bytes(next_unsigned(4))}); break;
      case Opcode::kEmptyDict: push({Pickled::kDict}); break;
      case Opcode::kEmptyList:
      case Opcode::kEmptyTuple: push({Pickled::kList}); break;
      case Opcode::kTuple1: push({.kind = Pickled::kList, .items = pop(1)}); break;
      case Opcode::kTuple2: push({.kind = Pickled::kList, .items = pop(2)}); break;
      case Opcode::kTuple3: push({.kind = Pickled::kList, .items = pop(3)}); break;
      case Opcode::kTuple: push({.kind = Pickled::kList, .items = pop_to_mark()}); break;
      case Opcode::kAppend: extend(Pickled::kList, pop(1)); break;
      case Opcode::kAppends: extend(Pickled::kList, pop_to_mark()); break;
      case Opcode::kSetItem: extend(Pickled::kDict, pop(2)); break;
      case Opcode::kSetItems: extend(Pickled::kDict, pop_to_mark()); break;
      case Opcode::kBinPut: remember(next_unsigned(1)); break;
      case Opcode::kLongBinPut: remember(next_unsigned(4)); break;
      case Opcode::kMemoize: remember(memo.size()); break;
      case Opcode::kBinGet: recall(next_unsigned(1)); break;
      case Opcode::kLongBinGet: recall(next_unsigned(4)); break;
      case Opcode::kReduce: reduce(); break;
      case Opcode::kBuild: pop(1); break;  // The modules' version numbers, which nothing needs
      case Opcode::kBinPersId:
        storage_types_[name(top(), 2)] = item(top(), 1, Pickled::kGlobal).text;
        top().kind = Pickled::kStorage;
        break;
      case Opcode::kGlobal: {
        const std::string_view module = next_line();
        push_global(module, next_line());
        break;
      }
      case Opcode::kStackGlobal: {
        const std::vector<Pickled*> parts = pop(2);
        push_global(parts[0]->text, parts[1]->text);
        break;
      }
      default: fail("{}: damaged, or holds more than tensors (pickle instruction {:#04x})", source_, code);
    }
  }
  fail("{}: over the limit of {} pickle instructions", source_, kMaxPickleWork);
}

}  // namespace milgrad
