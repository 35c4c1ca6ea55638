#pragma once

#include "cli/command_table.hpp"

// What --help prints. It is short; --help-all and the man page have every key.
namespace moecarlo {

/// The commands, by what people want to do.
std::string program_help();
/// An example, the required keys, and the usual ones.
std::string command_help(const Command& command);
/// Our flag for one that an engine or a benchmark has; empty if it is none of those.
std::string_view our_flag_for(std::string_view flag);

}  // namespace moecarlo
