#pragma once

#include <string_view>

// What a module's name, or a pattern for names, stands for in a quantisation config. Names are plain. Patterns are
// read by their words, since the modules' real names are only in the checkpoint.
namespace moecarlo {

bool names_experts(std::string_view name);
/// Attention's output projection stands for all the weights outside routed experts.
bool names_attention_output(std::string_view name);
/// Whether it names only some of the layers or experts, by their numbers.
bool names_some(std::string_view name);

}  // namespace moecarlo
