// Writes the man page and the shells' completions into a folder. The build runs it.

#include <fmt/format.h>
#include <fmt/os.h>
#include <fmt/ranges.h>

#include "cli/command_table.hpp"

namespace moecarlo {
namespace {

std::vector<Option> shown_options(const Command& command) {
  std::vector<Option> options = options_of(command);
  std::erase_if(options, [](const Option& option) { return option.group.empty(); });
  return options;
}

/// With a backslash before each of the `special` characters.
std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

/// \& keeps a leading dot or apostrophe from being taken for a request.
std::string roff(std::string_view text) { return "\\&" + escaped(text, "-"); }

std::string man_entry(const Option& option) {
  return fmt::format(".TP\n\\fB{}{}{}\\fR \\fI{}\\fR\n{}\n", roff(option.short_flag),
                     option.short_flag.empty() ? "" : ", ", roff(option.flag), option.value, roff(option.help));
}

std::string man_page() {
  std::string page = fmt::format(
      ".TH MOECARLO 1 \"\" \"moecarlo {}\"\n.nh\n.ad l\n.SH NAME\nmoecarlo \\- {}\n.SH SYNOPSIS\n"
      "\\fBmoecarlo\\fR \\fICOMMAND\\fR [\\fIFILE\\fR] [\\fIOPTIONS\\fR] [\\fIKEYS\\fR]\n.SH COMMANDS\n",
      MOECARLO_VERSION, roff(kDescription));
  std::map<std::string, std::string> entries;  // by heading
  std::vector<std::string> seen;
  for (const Command& command : kCommands) {
    std::vector<std::string> flags;
    const std::vector<Option> options = shown_options(command);
    for (const Option& option : options) {
      if (!option.key) flags.push_back(option.flag);
      if (std::ranges::count(seen, option.flag) > 0) continue;
      seen.push_back(option.flag);
      entries[option.group] += man_entry(option);
    }
    const auto keys = std::ranges::count_if(options, [](const Option& option) { return option.key.has_value(); });
    if (keys > 0) flags.push_back(keys > 1 ? "keys" : options.back().flag);
    page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\nIt takes {}.\n", command.name, command.files,
                        roff(command.help), roff(fmt::format("{}", fmt::join(flags, ", "))));
  }
  page += ".SH OPTIONS\n" + entries.extract("Options").mapped() + ".SH KEYS\nDefaults are in brackets.\n";
  for (const auto& [heading, text] : entries) page += fmt::format(".SS {}\n{}", heading, text);
  return page + ".SH EXIT STATUS\n0 when done, 2 for bad input, and 1 for any other failure.\n";
}

std::string bash_completion() {
  std::string flags_by_command;
  std::map<std::string, std::string> values;  // by flag
  for (const Command& command : kCommands) {
    std::vector<std::string> flags{"--help"};
    for (const Option& option : shown_options(command)) {
      flags.push_back(option.flag);
      if (option.value.empty()) continue;
      values[option.flag] = fmt::format("    {}) words='{}'{} ;;\n", option.flag, fmt::join(option.words, " "),
                                        option.names_file ? "" : "; compopt +o default 2>/dev/null");
    }
    flags_by_command += fmt::format("      {}) words='{}' ;;\n", command.name, fmt::join(flags, " "));
  }
  std::string script = R"(_moecarlo() {
  local word=${COMP_WORDS[COMP_CWORD]} words= listed=
  case ${COMP_WORDS[COMP_CWORD - 1]} in
)";
  for (const auto& [flag, line] : values) script += line;
  script += fmt::format("  esac\n  if ((COMP_CWORD == 1)); then\n    words='{} --help --version'\n",
                        fmt::join(names_of(kCommands), " "));
  return script + "  elif [[ $word == -* ]]; then\n    case ${COMP_WORDS[1]} in\n" + flags_by_command + R"(    esac
  fi
  [[ $word != *,* ]] || listed=${word%,*},
  mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "${word##*,}")
}
complete -o default -F _moecarlo moecarlo
)";
}

std::string zsh_option(const Option& option) {
  const std::string words = fmt::format("{}", fmt::join(option.words, " "));
  const std::string action = option.words.empty() ? (option.names_file ? "_files" : " ")
                             : option.names_file  ? fmt::format("{{_sequence compadd - {} || _files}}", words)
                                                  : "_sequence compadd - " + words;
  const std::string spec =
      fmt::format("[{}]{}", escaped(option.help, "[]:"), option.value.empty() ? "" : ":value:" + action);
  std::string lines;
  for (const std::string& flag : {option.short_flag, option.flag}) {
    if (!flag.empty()) lines += fmt::format(" \\\n      \"{}{}\"", flag, escaped(spec, "\"$`\\"));
  }
  return lines;
}

std::string zsh_completion() {
  std::string commands;
  std::string cases;
  for (const Command& command : kCommands) {
    commands += fmt::format("    \"{}:{}\"\n", command.name, command.help);
    cases += fmt::format("  {})\n    _arguments '*:file:_files'", command.name);
    for (const Option& option : shown_options(command)) cases += zsh_option(option);
    cases += "\n    ;;\n";
  }
  return "#compdef moecarlo\n\nif ((CURRENT == 2)); then\n  local -a commands=(\n" + commands +
         "  )\n  _describe command commands\n  return\nfi\nshift words\n((CURRENT--))\ncase $words[1] in\n" +
         cases + "esac\n";
}

}  // namespace
}  // namespace moecarlo

int main(int count, char** words) try {
  const std::string folder = count > 1 ? words[1] : ".";
  fmt::output_file(folder + "/moecarlo.1").print("{}", moecarlo::man_page());
  fmt::output_file(folder + "/moecarlo.bash").print("{}", moecarlo::bash_completion());
  fmt::output_file(folder + "/_moecarlo").print("{}", moecarlo::zsh_completion());
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
