#include "milgrad/weights/safetensors.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/mapped_file.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

using nlohmann::json;

constexpr size_t kHeaderLengthBytes = 8;  // A file is its header's length, the header in JSON, and the tensors.
constexpr size_t kWidestElement = 8;
constexpr uint64_t kMaxHeaderBytes = 16 << 20;
constexpr int kMaxHeaderDepth = 8;
constexpr const char* kChecksumKey = "milgrad_checksum";

std::string header_text(const json& header) { return header.dump(-1, ' ', false, json::error_handler_t::replace); }

// The fingerprint of the tensors and, as one more tensor, the metadata.
std::string contents_checksum(StateDict state) {
  const std::string metadata = header_text(state.metadata);
  state.tensors["__metadata__"] = {StoredType::kU8, {std::ssize(metadata)}, std::as_bytes(std::span(metadata))};
  return fingerprint(state);
}

// The parser could check this through a callback, but that makes it quadratic in the number of tensors.
bool nests_within(std::string_view json_text, int most_depth) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json_text.size(); ++i) {
    const char c = json_text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (depth > most_depth) return false;
  }
  return true;
}

StoredType parse_type(const std::string& text, const std::string& source) {
  for (int i = 0; i <= static_cast<int>(StoredType::kBool); ++i) {
    if (text == type_name(static_cast<StoredType>(i))) return static_cast<StoredType>(i);
  }
  fail("{}: tensors of type {} are not supported", source, text);
}

int64_t whole_number(const json& value) { return value.is_number_integer() ? value.get<int64_t>() : -1; }

StoredTensor parse_entry(const std::string& name, const json& entry, std::span<const std::byte> data,
                         const std::string& source) {
  StoredTensor tensor{.type = parse_type(entry.at("dtype"), source)};
  for (const json& extent : entry.at("shape")) tensor.shape.push_back(whole_number(extent));
  const int64_t count = checked_count(tensor.shape);
  const int64_t begin = whole_number(entry.at("data_offsets").at(0));
  const int64_t end = whole_number(entry.at("data_offsets").at(1));
  require(count >= 0 && begin >= 0 && end >= begin && end - begin == count * int64_t(element_size(tensor.type)),
          "{}: damaged: the shape of '{}' doesn't fit its bytes", source, name);
  require(end <= std::ssize(data), "{}: the file is cut short, within or before '{}'", source, name);
  tensor.bytes = data.subspan(begin, end - begin);
  return tensor;
}

}  // namespace

StateDict read_safetensors(const std::filesystem::path& path) {
  const MappedFile file(path);
  StateDict state{.source = path.string()};
  uint64_t length = 0;
  require(file.bytes.size() > kHeaderLengthBytes && file.text()[kHeaderLengthBytes] == '{',
          "{}: not a safetensors file", state.source);
  std::memcpy(&length, file.bytes.data(), kHeaderLengthBytes);
  require(length <= kMaxHeaderBytes, "{}: its header is over the limit of {} bytes", state.source, kMaxHeaderBytes);
  require(length <= file.bytes.size() - kHeaderLengthBytes, "{}: the file is cut short, within its header",
          state.source);
  const auto data = file.bytes.subspan(kHeaderLengthBytes + length);
  size_t claimed = 0;
  try {
    const std::string_view text = file.text().substr(kHeaderLengthBytes, length);
    require(nests_within(text, kMaxHeaderDepth), "{}: its header nests over the limit of {}", state.source,
            kMaxHeaderDepth);
    const json header = json::parse(text);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") {
        if (!entry.is_null()) entry.get_to(state.metadata);
        continue;
      }
      StoredTensor tensor = parse_entry(name, entry, data, state.source);
      tensor.owner = file.owner;
      claimed += tensor.bytes.size();
      state.tensors[name] = std::move(tensor);
    }
  } catch (const json::exception& error) {
    fail("{}: damaged safetensors header: {:.200}", state.source, error.what());
  }
  require(claimed == data.size(), "{}: damaged: its tensors take {} bytes of {}", state.source, claimed, data.size());
  if (const auto recorded = state.metadata.extract(kChecksumKey)) {
    require(recorded.mapped() == contents_checksum(state),
            "{}: damaged or changed since milgrad wrote it: its checksum doesn't match; restore it from a copy",
            state.source);
  }
  return state;
}

bool is_our_safetensors(std::string_view start) { return start.find(R"("milgrad_)") != start.npos; }

void write_safetensors(const Destination& destination, const StateDict& state) {
  // Widest elements first, which aligns every tensor without padding.
  std::vector<std::pair<std::string, StoredTensor>> order(state.tensors.begin(), state.tensors.end());
  std::ranges::sort(order, {}, [](const auto& item) {
    return std::pair(kWidestElement - element_size(item.second.type), item.first);
  });
  json header = json::object();
  header["__metadata__"] = state.metadata;
  header["__metadata__"][kChecksumKey] = contents_checksum(state);
  size_t offset = 0;
  for (const auto& [name, tensor] : order) {
    const size_t end = offset + tensor.bytes.size();
    header[name] = {{"dtype", type_name(tensor.type)}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header_text(header);
  text.resize((text.size() + kWidestElement - 1) / kWidestElement * kWidestElement, ' ');
  write_whole(destination, [&](const std::filesystem::path& partial) {
    std::ofstream out(partial, std::ios::binary);
    const uint64_t length = text.size();
    out.write(reinterpret_cast<const char*>(&length), kHeaderLengthBytes);
    out << text;
    for (const auto& [name, tensor] : order) {
      out.write(reinterpret_cast<const char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
    }
    out.close();
    if (!out) fail("{}: cannot write: {}", destination.path.string(), std::strerror(errno));
  });
}

}  // namespace milgrad
