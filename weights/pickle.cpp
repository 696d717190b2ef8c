#include "milgrad/weights/pickle.h"

#include <cstring>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

constexpr int64_t kMaxPickleWork = 1'000'000;  // Instructions and copied items. A tensor takes about 40.
constexpr size_t kMaxNameBytes = 512;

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
  const int unused = bytes == 0 ? 0 : 64 - 8 * bytes;
  push({Pickled::kInteger, static_cast<int64_t>(next_unsigned(bytes) << unused) >> unused});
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
    expect(function.starts_with("_rebuild_tensor") && arguments.items.size() <= 7);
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
    switch (const uint64_t code = next_unsigned(1)) {
      case 0x80: next_bytes(1); break;                   // PROTO
      case 0x95: next_bytes(8); break;                   // FRAME
      case '.': return *pop(1)[0];                       // STOP
      case '(': marks_.push_back(stack_.size()); break;  // MARK
      case 'N': push({}); break;                         // NONE
      case 'G': push({.text = next_bytes(8)}); break;    // BINFLOAT
      case 0x88:                                         // NEWTRUE
      case 0x89: push({Pickled::kInteger, code == 0x88}); break;
      case 'K':  // BININT1
      case 'M': push({Pickled::kInteger, static_cast<int64_t>(next_unsigned(code == 'K' ? 1 : 2))}); break;
      case 'J': push_integer(4); break;                  // BININT
      case 0x8a: push_integer(next_unsigned(1)); break;  // LONG1
      case 'U':                                          // SHORT_BINSTRING
      case 0x8c: push({.kind = Pickled::kText, .text = next_bytes(next_unsigned(1))}); break;
      case 'T':  // BINSTRING
      case 'X': push({.kind = Pickled::kText, .text = next_bytes(next_unsigned(4))}); break;
      case '}': push({Pickled::kDict}); break;  // EMPTY_DICT
      case ']':                                 // EMPTY_LIST
      case ')': push({Pickled::kList}); break;
      case 0x85:  // TUPLE1 to TUPLE3
      case 0x86:
      case 0x87: push({.kind = Pickled::kList, .items = pop(code - 0x84)}); break;
      case 't': push({.kind = Pickled::kList, .items = pop_to_mark()}); break;  // TUPLE
      case 'a': extend(Pickled::kList, pop(1)); break;                          // APPEND
      case 'e': extend(Pickled::kList, pop_to_mark()); break;                   // APPENDS
      case 's': extend(Pickled::kDict, pop(2)); break;                          // SETITEM
      case 'u': extend(Pickled::kDict, pop_to_mark()); break;                   // SETITEMS
      case 'q': remember(next_unsigned(1)); break;                              // BINPUT
      case 'r': remember(next_unsigned(4)); break;                              // LONG_BINPUT
      case 0x94: remember(memo.size()); break;                                  // MEMOIZE
      case 'h': recall(next_unsigned(1)); break;                                // BINGET
      case 'j': recall(next_unsigned(4)); break;                                // LONG_BINGET
      case 'R': reduce(); break;                                                // REDUCE
      case 'b': pop(1); break;  // BUILD: the modules' version numbers, which nothing needs
      case 'Q':                 // BINPERSID
        storage_types_[name(top(), 2)] = item(top(), 1, Pickled::kGlobal).text;
        top().kind = Pickled::kStorage;
        break;
      case 'c': {  // GLOBAL
        const std::string_view module = next_line();
        push_global(module, next_line());
        break;
      }
      case 0x93: {  // STACK_GLOBAL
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
