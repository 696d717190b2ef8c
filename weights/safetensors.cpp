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
  require(file.bytes.size() > 8 && file.text()[8] == '{', "{}: not a safetensors file", state.source);
  std::memcpy(&length, file.bytes.data(), 8);
  require(length <= kMaxHeaderBytes, "{}: its header is over the limit of {} bytes", state.source, kMaxHeaderBytes);
  require(length <= file.bytes.size() - 8, "{}: the file is cut short, within its header", state.source);
  const auto data = file.bytes.subspan(8 + length);
  size_t claimed = 0;
  try {
    // A callback would make the parser quadratic in the number of tensors, so depth is checked beforehand.
    const std::string_view text = file.text().substr(8, length);
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size() && depth <= kMaxHeaderDepth; i += text[i] == '\\' ? 2 : 1) {
      quoted ^= text[i] == '"';
      if (!quoted) depth += (text[i] == '{' || text[i] == '[') - (text[i] == '}' || text[i] == ']');
    }
    require(depth <= kMaxHeaderDepth, "{}: its header nests over the limit of {}", state.source, kMaxHeaderDepth);
    const json header = json::parse(text);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") {
        if (!entry.is_null()) entry.get_to(state.metadata);
        continue;
      }
      StoredTensor& tensor = state.tensors[name] = parse_entry(name, entry, data, state.source);
      tensor.owner = file.owner;
      claimed += tensor.bytes.size();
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
  std::ranges::sort(order, {},
                    [](const auto& item) { return std::pair(8 - element_size(item.second.type), item.first); });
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
  text.resize((text.size() + 7) / 8 * 8, ' ');
  write_whole(destination, [&](const std::filesystem::path& partial) {
    std::ofstream out(partial, std::ios::binary);
    const uint64_t length = text.size();
    out.write(reinterpret_cast<const char*>(&length), 8) << text;
    for (const auto& [name, tensor] : order) {
      out.write(reinterpret_cast<const char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
    }
    out.close();
    if (!out) fail("{}: cannot write: {}", destination.path.string(), std::strerror(errno));
  });
}

}  // namespace milgrad
