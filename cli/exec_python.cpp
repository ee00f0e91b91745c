#include "cli/exec_python.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include <unistd.h>

#include "core/support/refusal.h"
#include "registry/plugin_library.h"

namespace shardwright::cli {
namespace {

std::string python_program() {
  if (const char* chosen = std::getenv("SHARDWRIGHT_PYTHON")) return chosen;
  // That of the environment which the program is installed in, or of the checkout which it was built in.
  for (const auto& python : {install_prefix() / "bin/python3", install_prefix().parent_path() / ".venv/bin/python3"}) {
    if (access(python.c_str(), X_OK) == 0) return python;
  }
  return "python3";
}

}  // namespace

bool plans_by_name(std::span<char*> words) {
  if (words.size() < 2 || words[0] != std::string_view("plan")) return false;
  const auto has_option = [&](std::string_view name) {
    return std::ranges::any_of(words, [&](std::string_view word) { return word.substr(0, word.find('=')) == name; });
  };
  const std::filesystem::path model = words[1];
  if (model.extension() == ".onnx" || model.extension() == ".mindir") return false;
  std::error_code error;
  const bool is_name = words[1][0] != '-' && !std::filesystem::exists(model, error) && !has_option("--mesh");
  return is_name || has_option("--batch") || model.filename() == "config.json" ||
         std::filesystem::exists(model / "config.json", error);
}

void exec_python(std::span<char*> words) {
  std::string path = install_prefix() / "share/shardwright/python";
  if (const char* inherited = std::getenv("PYTHONPATH"); inherited && *inherited) path += fmt::format(":{}", inherited);
  setenv("PYTHONPATH", path.c_str(), 1);
  setenv("SHARDWRIGHT_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);

  // With -P, files in the user's working directory do not shadow modules.
  std::vector<std::string> python{python_program(), "-P", "-m", "shardwright"};
  std::vector<char*> arguments;
  arguments.reserve(python.size() + words.size() + 1);
  for (std::string& word : python) arguments.push_back(word.data());
  arguments.insert(arguments.end(), words.begin(), words.end());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  refuse("{} needs Python, and {} cannot be started: {}. SHARDWRIGHT_PYTHON names another", words[0], python[0],
         std::strerror(errno));
}

}  // namespace shardwright::cli
