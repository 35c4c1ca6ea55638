#include "sweep/resolve/ids.hpp"

#include "io/text/files.hpp"
#include "sweep/resolve/keys.hpp"

namespace moecarlo {
namespace {

std::string hash_keys(const Row& row, Role role, std::string text,
                      const std::function<std::string(Field)>& file_id) {
  for (const Field key : fields_of(role)) {
    // A key at its constant default is left out, so that adding keys changes no id.
    if (!row.has(key) || row[key] == initial_values()[key] || key->has(Trait::kShorthand)) continue;
    text.append(key->name)
        .append("=")
        .append(names_file(key->type) ? file_id(key) : to_text(key->type, row[key]))
        .append("\n");
  }
  return digest(text);
}

}  // namespace

std::string samples_id(const Row& row, Inputs& inputs) {
  // A fixed text, not kSamplerVersion: samples of any version serve, since all have the same distribution.
  return hash_keys(row, Role::kSampling, "sampler 1\n",
                   [&](Field key) { return inputs.digest(key, row.text(key)); });
}

std::string point_id(const PointRow& point, const Documents& documents) {
  return hash_keys(point.row, Role::kTime, point.samples_id, [&](Field key) {
    const auto found = documents.digests.find(point.row.text(key));
    return found != documents.digests.end() ? found->second : point.row.text(key);
  });
}

}  // namespace moecarlo
