#include "io/formats/containers/flattener.hpp"

#include <cmath>

#include "io/formats/containers/containers.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxPaths = 200'000;

std::string joined(const std::string& path, std::string_view name) {
  return path.empty() ? std::string(name) : fmt::format("{}/{}", path, name);
}

bool is_about_routing(std::string_view name) {
  return name.find("expert") != std::string_view::npos || name.find("rout") != std::string_view::npos;
}

}  // namespace

Flattener::Flattener() : nodes_(1) {}

Flattener::Node* Flattener::child(Node* parent, const std::string& name, Node* table) {
  Node*& found = parent->children[name];
  if (found == nullptr) {
    if (nodes_.size() > kMaxPaths)
      refuse("it has more than {} different keys; put the numbers in lists", kMaxPaths);
    found = &nodes_.emplace_back();
    found->path = joined(parent->path, name);
    found->table = table;
  }
  return found;
}

std::pair<Flattener::Node*, int> Flattener::arrive() {
  if (!frames_.empty() && frames_.back().list) {
    ++frames_.back().length;
    return {frames_.back().node, frames_.back().depth + 1};
  }
  Node* node = frames_.empty() ? &nodes_.front() : frames_.back().field;
  const auto record = static_cast<double>(node->table != nullptr ? node->table->record_count - 1 : 0);
  if (node->records.size() > 0 && node->records[node->records.size() - 1] >= record) {
    refuse("the key {} appears twice in one object", quote(node->path));
  }
  node->records.push(record);
  return {node, 0};
}

void Flattener::open(bool list) {
  if (frames_.size() == kMaxDepth) refuse("it is nested more than {} deep", kMaxDepth);
  const auto [node, depth] = arrive();
  Node* outer = frames_.empty() ? nullptr : frames_.back().table;
  const bool record = !list && depth > 0;
  if (record) ++node->record_count;
  frames_.push_back({node, list, depth, 0, record ? node : outer});
  if (record && outer != nullptr) {
    key("_parent");
    number(static_cast<double>(outer->record_count - 1));
  }
}

void Flattener::unpack() {
  const Packed packed = std::move(frames_.back().packed);
  key("data");
  std::optional<Array> decoded = parse_typed_base64(packed.data, packed.dtype, packed.shape);
  if (!decoded) return null();
  array(std::move(*decoded));
  // It stands for its whole object.
  if (const size_t at = ready_.empty() ? std::string::npos : ready_.back().name.rfind("/data");
      at != std::string::npos)
    ready_.back().name.erase(at, std::string_view("/data").size());
}

void Flattener::close() {
  if (!frames_.back().packed.data.empty()) unpack();
  const Frame frame = std::move(frames_.back());
  frames_.pop_back();
  if (!frame.list) return;
  auto& lengths = frame.node->lengths;
  if (std::ssize(lengths) <= frame.depth) lengths.resize(frame.depth + 1);
  lengths[frame.depth].push(static_cast<double>(frame.length));
}

void Flattener::key(std::string_view name) {
  Frame& frame = frames_.back();
  frame.field = child(frame.node, std::string(name.substr(0, kLongestKey)), frame.table);
}

void Flattener::number(double value) {
  if (frames_.size() > 1 && frames_.back().depth == 0 && frames_.back().node->path.ends_with("/shape")) {
    std::vector<double>& shape = frames_[frames_.size() - 2].packed.shape;
    if (shape.size() <= kMaxRank) shape.push_back(value);
  }
  const auto [node, depth] = arrive();
  node->mixed = node->mixed || (node->rank >= 0 && node->rank != depth);
  node->rank = depth;
  node->values.push(value);
}

void Flattener::text(std::string_view value) {
  Node* node = frames_.empty() ? &nodes_.front() : frames_.back().list ? frames_.back().node : frames_.back().field;
  const bool in_object = !frames_.empty() && !frames_.back().list;
  if (in_object && node->path.ends_with("/dtype")) frames_.back().packed.dtype = value;
  if (in_object && node->path.ends_with("/data") && is_about_routing(plain_name(node->path))) {
    frames_.back().packed.data = value;
    return;
  }
  const std::string name = value.size() < 16 ? "" : plain_name(node->path);
  if (auto decoded = parse_base64(value, is_about_routing(name))) return array(std::move(*decoded));
  if (const auto parsed = parse_number(value)) return number(*parsed);
  if (node->table == nullptr || frames_.back().list) return null();
  // Text in a table, such as a request's id, is numbered in order of appearance.
  const auto label = name.empty() && plain_name(value).starts_with("layer") ? split_label(value) : std::nullopt;
  number(label ? static_cast<double>(label->second) : node->codes.emplace(value, node->codes.size()).first->second);
}

void Flattener::null() {
  open(true);
  close();
}

void Flattener::array(Array value) {
  if (value.rank() == 0 && value.problem.empty()) return number(value.at(0));
  const auto [node, depth] = arrive();
  node->mixed = true;
  const bool in_list = depth > 0 || node->table != nullptr;
  const int64_t index = depth > 0 || node->table == nullptr ? node->array_count++ : node->table->record_count - 1;
  value.name = in_list ? joined(node->path, std::to_string(index)) : node->path;
  ready_.push_back(std::move(value));
}

/// Lays a node's occurrences out as arrays.
class Flattener::Shaper {
 public:
  explicit Shaper(Node& node) : node_(&node), next_list_(node.rank) {}

  /// The next `count` occurrences. With `records` above 0, the first axis counts records from `base`.
  Array take(std::string name, int64_t count, int64_t base, int64_t records) {
    const auto start = std::tuple(next_list_, next_value_, next_);
    shape_.assign(node_->rank, -1);
    ragged_.clear();
    for (int64_t i = 0; i < count; ++i) walk(0, 0, nullptr);
    for (int64_t& length : shape_) length = std::max<int64_t>(length, 0);
    auto shape = shape_;
    if (records > 0) shape.insert(shape.begin(), records);
    const int64_t values = next_value_ - std::get<1>(start);
    double cells = 1;
    for (const int64_t length : shape) cells *= static_cast<double>(std::max<int64_t>(length, 1));

    Array array;
    if (shape.size() > kMaxRank || cells > 32.0 * static_cast<double>(values) + 4096) {
      array.problem = fmt::format("the lists in {} are too uneven to be an array", quote(name));
      array.name = std::move(name);
      return array;
    }
    const bool aligned = records == 0 || (records == count && node_->records[0] == static_cast<double>(base));
    if (ragged_.empty() && aligned && values == node_->values.size()) {
      return std::move(node_->values).finish(std::move(name), shape);
    }
    const std::string ragged = ragged_;
    std::tie(next_list_, next_value_, next_) = start;
    Column padded;
    padded.pad(element_count(shape));
    std::vector<bool> absent(records, true);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t record = records > 0 ? static_cast<int64_t>(node_->records[next_++]) - base : 0;
      const bool within = record >= 0 && record < std::max<int64_t>(records, 1);
      walk(0, record, within ? &padded : nullptr);
      if (within && records > 0) absent[record] = false;
    }
    array = std::move(padded).finish(std::move(name), shape);
    array.ragged = ragged;
    if (std::ranges::count(absent, true) > 0) array.absent = std::make_shared<std::vector<bool>>(std::move(absent));
    return array;
  }

 private:
  void walk(int depth, int64_t position, Column* out) {
    if (depth == node_->rank) {
      if (out != nullptr) out->set(position, node_->values[next_value_]);
      ++next_value_;
      return;
    }
    const auto length = static_cast<int64_t>(node_->lengths[depth][next_list_[depth]++]);
    if (shape_[depth] >= 0 && length != shape_[depth] && ragged_.empty()) {
      ragged_ = fmt::format("list {} at depth {} has {} entries, and an earlier one has {}", next_list_[depth],
                            depth + 1, length, shape_[depth]);
    }
    shape_[depth] = std::max(shape_[depth], length);
    for (int64_t i = 0; i < length; ++i) walk(depth + 1, position * shape_[depth] + i, out);
  }

  Node* node_;
  std::vector<int64_t> next_list_;
  int64_t next_value_ = 0;
  int64_t next_ = 0;
  std::vector<int64_t> shape_;
  std::string ragged_;
};

Contents Flattener::finish() && {
  // A table runs over the records of its fullest field, which leaves out a line of metadata at either end.
  std::unordered_map<const Node*, const Node*> fullest;
  for (const Node& node : nodes_) {
    if (node.table == nullptr || node.values.size() == 0) continue;
    const Node*& best = fullest[node.table];
    const auto fullness = [](const Node* one) { return std::pair(one->records.size(), one->values.size()); };
    if (best == nullptr || fullness(&node) > fullness(best)) best = &node;
  }
  Contents contents{std::move(ready_)};
  for (Node& node : nodes_) {
    if (node.rank < 0) continue;
    const int64_t count = node.records.size();
    if (node.rank == 0 && node.codes.empty()) contents.numbers[node.path] = node.values[0];
    const bool uneven = node.rank > 0 && node.lengths[0].size() != count;
    if (node.mixed || node.record_count > 0 || std::ssize(node.lengths) > node.rank || uneven ||
        (node.rank == 0 && node.values.size() != count)) {
      Array& broken = contents.arrays.emplace_back();
      broken.name = node.path;
      broken.problem = fmt::format("{} holds NaN, null, text or a list where a number should be",
                                   node.path.empty() ? "the array" : quote(node.path));
      continue;
    }
    Shaper shaper(node);
    if (node.table == nullptr || (count == 1 && node.rank == 2)) {
      if (node.rank > 0) contents.arrays.push_back(shaper.take(node.path, 1, 0, 0));
    } else if (node.rank >= 3) {
      for (int64_t i = 0; i < count; ++i)
        contents.arrays.push_back(shaper.take(joined(node.path, std::to_string(i)), 1, 0, 0));
    } else if (const Column& span = fullest[node.table]->records; count > 1 || span.size() == 1) {
      const auto base = static_cast<int64_t>(span[0]);
      const auto records = static_cast<int64_t>(span[span.size() - 1]) + 1 - base;
      contents.arrays.push_back(shaper.take(node.path, count, base, records));
      contents.arrays.back().by_record = true;
      contents.arrays.back().first_record = base;
    }
  }
  return contents;
}

}  // namespace moecarlo
