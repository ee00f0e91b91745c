// The subcommands that call real frameworks live in the Python package.
#pragma once

#include <span>

namespace shardwright::cli {

// Whether the words are `plan` for a Hugging Face name, folder or config.json, and not for a model's file.
bool plans_by_name(std::span<char*> words);

// Runs the package in place of this process. `words` start with the subcommand.
[[noreturn]] void exec_python(std::span<char*> words);

}  // namespace shardwright::cli
