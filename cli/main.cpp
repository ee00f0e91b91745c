// The command line's arguments, and how failures end the program.

#include <cmath>
#include <functional>
#include <map>

#include <CLI/CLI.hpp>
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "cli/commands.h"
#include "cli/exec_python.h"
#include "cli/spelling.h"
#include "cli/tile.h"
#include "core/support/refusal.h"
#include "planner/training/recipe.h"

namespace shardwright::cli {
namespace {

// One value each time that it is given, taken as it stands: CLI11 would otherwise cut "[dp, _]" into a list.
template <typename Value>
void add_repeated(CLI::App& command, const std::string& name, std::vector<Value>& values, const std::string& kind,
                  const std::string& help) {
  const auto keep = [&values](const CLI::results_t& words) {
    values.assign(words.begin(), words.end());
    return true;
  };
  command.add_option(name, keep, help)->type_name(kind)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

// For when a word is left over, as in "--recompute selective".
void refuse_detached_level(const Words& words) {
  const auto flag = std::ranges::find(words, "--recompute");
  if (words.end() - flag < 2) return;
  for (const Recompute level : {Recompute::none, Recompute::attention, Recompute::selective, Recompute::full}) {
    if (flag[1] == name_of(level)) refuse("--recompute takes its level after \"=\": write --recompute={}", flag[1]);
  }
}

constexpr const char* kInPython = "Subcommands that need Python";

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", SHARDWRIGHT_VERSION);
    app_.require_subcommand(1);
    add_plan();
    add_explain();
    add_tensors();
    add_op();
    add_reshard();
    add_tile();
    add_query();
    add_rules();
    add_solve();
    app_.add_subcommand("run", "Run a plan's programs as processes")->group(kInPython)->prefix_command();
    app_.add_subcommand("calibrate", "Measure these machines, and write a cluster file")
        ->group(kInPython)
        ->prefix_command();
    app_.add_subcommand("verify", "Check rules against the frameworks' real kernels")
        ->group(kInPython)
        ->prefix_command();
    app_.add_subcommand("learn", "Find an operator's rule by probing its kernel")->group(kInPython)->prefix_command();
    app_.footer("Each subcommand has its own --help. Example:\n  shardwright plan model.onnx --mesh dp=2,tp=4");
  }

  int run(int argc, char** argv) {
    try {
      if (argc == 1 || (argc == 2 && argv[1] == std::string_view("help"))) throw CLI::CallForHelp();
      if (plans_by_name({argv + 1, argv + argc})) exec_python({argv + 1, argv + argc});
      check_spelling(app_, Words(argv + 1, argv + argc));
      if (argc > 1 && argv[1][0] != '-' && app_.get_subcommand(argv[1])->get_group() == kInPython)
        exec_python({argv + 1, argv + argc});
      app_.parse(argc, argv);
    } catch (const CLI::ExtrasError& error) {
      refuse_detached_level(Words(argv + 1, argv + argc));
      app_.exit(error);
      return kRefused;
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kRefused;
    }
    spdlog::set_level(common_.verbose ? spdlog::level::debug : spdlog::level::warn);
    if (common_.verbose) spdlog::set_pattern("%T.%e %l: %v");
    const CLI::App* chosen = &app_;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands()[0];
    return actions_.at(chosen)();
  }

 private:
  CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help,
                        std::function<int()> action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    add_repeated(command, "--rules", common_.sources.rules, "PATH",
                 "Rules of your own: a YAML file, or a folder of them");
    add_repeated(command, "--plugins", common_.sources.plugins, "PATH",
                 "Plugins of your own: a library, or a folder of them");
    command.add_flag("--json", common_.json, "Print one JSON value");
    command.add_flag("-v,--verbose", common_.verbose, "Log each stage to standard error");
    actions_[&command] = std::move(action);
    return command;
  }

  void add_cluster(CLI::App& command) {
    command.add_option("--cluster", common_.cluster, "A cluster file, or the name of a preset")->capture_default_str();
  }

  static void add_model(CLI::App& command, ModelOptions& model) {
    command.add_option("model", model.path, "An ONNX or a MindIR file")->required();
    add_repeated(command, "--dim", model.dims, "NAME=N", "The value of a symbolic dimension");
  }

  static void add_seconds(CLI::App& command, std::optional<double>& seconds) {
    command.add_option("--seconds", seconds, "End the search then, with its best so far")
        ->check(CLI::Range(0.0, 1e7))
        ->check([](const std::string& text) {
          return std::isnan(std::strtod(text.c_str(), nullptr)) ? "it is not a number" : "";
        });
  }

  void add_training(CLI::App& command) {
    command.add_flag("--train", plan_.train, "Plan a training step: backward pass, gradients and optimiser state too");
    command.add_option("--optimizer", plan_.optimizer, "adam or sgd")->capture_default_str();
    add_repeated(command, "--frozen", plan_.frozen, "GLOB", "Weights that are not trained");
    // A flag, which takes a value only after "=", so that a word that follows it is never taken for one.
    command.add_flag("--recompute{full}", plan_.recompute,
                     "What to compute again going back: =none, =attention, =selective or =full; by default searched");
    command.add_option("--microbatches", plan_.microbatches, "Run the batch in this many parts; by default searched");
    for (const char* name : {"--optimizer", "--frozen", "--recompute", "--microbatches"})
      command.get_option(name)->needs("--train");
  }

  void add_plan() {
    CLI::App& command = add_command(app_, "plan", "Split a model over a mesh", [this] { return plan(common_, plan_); });
    add_model(command, plan_.model);
    command.add_option("--mesh", plan_.mesh, "Named axes, such as dp=2,tp=4");
    command.add_option("--devices", plan_.devices, "In place of a mesh: try those of this many devices")
        ->excludes("--mesh");
    command.add_option("--recipe", plan_.recipe, "In place of a mesh: a scheme such as dp=8,tp=2,zero=3, or any")
        ->excludes("--mesh");
    add_repeated(command, "--pin", plan_.pins, "NAME=LAYOUT", "Fix a tensor's layout; the name may be a glob");
    add_repeated(command, "--pins", plan_.pin_files, "FILE",
                 "A YAML file of pins, or a plan whose weights' layouts are taken");
    add_repeated(command, "--dynamic", plan_.dynamic, "NAME=N..LONGEST",
                 "A dimension that the programs take at any length; they are quickest at N, and fit at LONGEST");
    add_repeated(command, "--carry", plan_.carry, "OUTPUT=INPUT",
                 "An output that feeds an input at the next call, such as 'present*=past*'");
    add_cluster(command);
    command.add_option("--memory", plan_.memory,
                       "The most that a device may hold, such as 40GiB; by default the cluster's");
    add_seconds(command, plan_.seconds);
    add_training(command);
    command.add_option("--from", plan_.from, "Take this plan, and do not search")
        ->type_name("FILE")
        ->excludes("--mesh", "--devices", "--pin", "--pins", "--dim", "--dynamic", "--carry", "--cluster", "--memory",
                   "--seconds", "--train", "--recipe");
    command.add_option("-o,--output", plan_.output, "Write the plan to this file")->type_name("FILE");
    command.add_option("--soc", plan_.soc, "Also tile each node for this chip, such as Ascend910B1");
    command.add_option("--emit", plan_.emit, "Write a program for each rank into this folder");
    command.add_option("--report", plan_.report, "Write a page about the plan to this HTML file")->type_name("FILE");
    command.add_option("--step", plan_.step, "Write the training step's program to this text file")->type_name("FILE");
    command.footer(
        "Example:\n  shardwright plan model.onnx --mesh dp=2,tp=4 --pin 'input_ids=[dp, _]' --emit programs\n\nFor a "
        "Hugging Face name, folder or config.json, which has options of its own:\n  shardwright plan config.json "
        "--devices 64 --batch 512 --length 8192");
  }

  void add_explain() {
    const auto action = [this] { return explain(common_, explain_); };
    CLI::App& command =
        add_command(app_, "explain", "Say why a plan has each collective, or leaves a tensor whole", action);
    command.add_option("plan", explain_.plan, "A file from `plan -o`")->required();
    command.add_option("tensor", explain_.name, "A tensor, a module or a glob; by default all");
    command.add_option("--model", explain_.model, "The plan's model, if it has moved")->type_name("FILE");
    command.footer("Examples:\n  shardwright explain plan.json\n  shardwright explain plan.json model.layers.0.mlp");
  }

  void add_tensors() {
    const auto action = [this] { return tensors(common_, tensors_); };
    CLI::App& command = add_command(app_, "tensors", "List a model's tensors, to write pins from", action);
    add_model(command, tensors_);
    command.footer("Example:\n  shardwright tensors model.onnx --dim batch=8");
  }

  static void add_call(CLI::App& command, CallOptions& call) {
    command.add_option("op", call.op, "Such as onnx.MatMul, or a bare name")->required();
    add_repeated(command, "--in", call.inputs, "SHAPE[:DTYPE][=VALUE]",
                 "An input: 16x32, 16x32:int64, scalar, 2:int64=[8,16], none");
    add_repeated(command, "--attr", call.attributes, "NAME=VALUE", "An attribute: axis=-1, perm=[1,0], keep_dims=true");
    command.add_option("--opset", call.opset, "The ONNX opset; by default the newest");
    command.add_option("--devices", call.devices, "How many devices there are, to ask as MindSpore does");
    command.add_option("--stages", call.stages, "Into how many pipeline stages they fall");
    command.add_option("--strategy", call.strategy, "Counts for each input, such as \"((4,2),(2,1))\"");
    command.add_option("--rank", call.rank, "The rank that asks; by default 0");
  }

  void add_op() {
    CLI::App& command =
        add_command(app_, "op", "Show how one operator is sharded", [this] { return op(common_, op_); });
    add_call(command, op_.call);
    command.add_option("--mesh", op_.mesh, "Named axes, to ask by layout")
        ->excludes("--devices", "--stages", "--strategy");
    add_repeated(command, "--layout", op_.layouts, "LAYOUT", "The layout of each input in turn");
    add_cluster(command);
    command.footer(
        "With no --strategy and no --layout, it lists the strategies. Examples:\n"
        "  shardwright op ReduceSum --in 16x32x64 --attr axis=-1 --devices 64 --strategy '((4,4,4),)'\n"
        "  shardwright op onnx.MatMul --in 64x32 --in 32x16 --mesh tp=4 --layout '[_, tp]' --layout '[tp, _]'");
  }

  void add_reshard() {
    const auto action = [this] { return reshard(common_, reshard_); };
    CLI::App& command = add_command(app_, "reshard", "Show how a tensor moves between two layouts", action);
    command.add_option("--shape", reshard_.shape, "Such as 64x64, or 64x64:float16")->required();
    command.add_option("--mesh", reshard_.mesh, "Named axes, such as a=2,b=4")->required();
    command.add_option("--from", reshard_.from, "A layout")->required();
    command.add_option("--to", reshard_.to, "A layout")->required();
    add_cluster(command);
    command.footer("Example:\n  shardwright reshard --shape 64x64 --mesh a=2,b=4 --from '[a*b, _]' --to '[_, b]'");
  }

  void add_cann(CLI::App& command) {
    command.add_option("--cann", common_.cann, "Let the CANN toolkit in this folder do the tiling")->type_name("DIR");
  }

  void add_tile() {
    const auto action = [this] { return tile(common_, tile_); };
    CLI::App& command = add_command(app_, "tile", "Show how one chip works through an operator", action);
    add_call(command, tile_.call);
    command.add_option("--soc", tile_.soc, "The chip, such as Ascend910A")->required();
    add_repeated(command, "--format", tile_.formats, "FORMAT", "The device format of each input in turn");
    command.add_flag("--explain", tile_.explain, "List each core's tiles");
    add_cann(command);
    command.add_option("--compile-info", tile_.compile_info, "What CANN's kernel compiler left")->type_name("FILE");
    command.footer("Example:\n  shardwright tile ReduceSum --in 64x1024:float32 --attr axis=1 --soc Ascend910A");
  }

  void add_query() {
    const auto action = [this] { return query(common_); };
    CLI::App& command = add_command(app_, "query", "Answer JSON queries, one a line, from standard input", action);
    add_cluster(command);
    add_cann(command);
    command.footer(R"(Example:
  echo '{"op": "onnx.Relu", "mesh": {"tp": 2}, "inputs": [{"shape": [8], "layout": "[tp]"}]}' | shardwright query)");
  }

  void add_rules() {
    CLI::App& rules = *app_.add_subcommand("rules", "List, show or check the operators' rules");
    rules.require_subcommand(1);
    // Its subcommands inherit this.
    rules.footer(
        "Examples:\n  shardwright rules list\n  shardwright rules show onnx.MatMul\n  shardwright rules check my.yaml");
    add_command(rules, "list", "List the operators that have a rule", [this] { return list_rules(common_); });
    add_command(rules, "show", "Print an operator's rule", [this] { return show_rule(common_, shown_); })
        .add_option("op", shown_, "Such as onnx.MatMul")
        ->required();
    const auto check = [this] {
      common_.sources.rules.insert(common_.sources.rules.end(), checked_.begin(), checked_.end());
      return check_rules(common_);
    };
    add_command(rules, "check", "Load the rules, and try each on its examples", check)
        .add_option("files", checked_, "Rule files, as with --rules");
    // For `verify` and `learn`, and hidden from the help.
    add_command(rules, "examples", "", [this] { return list_examples(common_, shown_); })
        .group("")
        ->add_option("op", shown_);
    add_command(rules, "trials", "", [this] { return trials(common_); }).group("");
  }

  void add_solve() {
    const auto action = [this] { return solve(common_, solve_); };
    CLI::App& command = add_command(app_, "solve", "Run the plan solver on an IOPDDL instance", action);
    command.add_option("file", solve_.path, "The instance, as JSON")->required();
    add_seconds(command, solve_.seconds);
    command.add_option("--threads", solve_.threads, "How many to search with")
        ->check(CLI::Range(1, 256))
        ->capture_default_str();
    command.footer("Example:\n  shardwright solve instance.json --seconds 60 --json");
  }

  CLI::App app_{"Works out how to split a neural network over many devices.", "shardwright"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  CommonOptions common_;
  PlanOptions plan_;
  ExplainOptions explain_;
  ModelOptions tensors_;
  OpOptions op_;
  ReshardOptions reshard_;
  TileOptions tile_;
  SolveOptions solve_;
  std::string shown_;
  Words checked_;
};

}  // namespace
}  // namespace shardwright::cli

int main(int argc, char** argv) {
  namespace cli = shardwright::cli;
  // The heap otherwise grows, and is given back, 128 KiB at a time.
  mallopt(M_TOP_PAD, 16 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  spdlog::set_default_logger(spdlog::stderr_logger_mt("shardwright"));
  spdlog::set_pattern("%l: %v");
  try {
    const int status = cli::Program().run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) shardwright::refuse("cannot write to standard output");
    return status;
  } catch (const shardwright::Refusal& refusal) {
    spdlog::error("{}", refusal.what());
  } catch (const std::system_error& error) {
    spdlog::error("{}", error.what());
  } catch (const std::bad_alloc&) {
    spdlog::error("this machine ran out of memory");
  } catch (const std::exception& error) {
    spdlog::critical("{}. This is a bug in shardwright.", error.what());
    return cli::kBug;
  }
  return cli::kRefused;
}
