// The plugin ABI in C++ terms, for the built-in plugins. It uses nothing of the engine but abi/.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>
#include <shardwright/shard.h>

namespace shardwright::plugins {

using Ints = std::vector<std::int64_t>;
using Factors = std::vector<std::int32_t>;
using Shards = const sw_shard*;

struct Failure : std::runtime_error {
  Failure(std::int32_t code, const std::string& why) : std::runtime_error(why), status(code) {}
  std::int32_t status;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(SW_REFUSED, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(SW_UNSUPPORTED, fmt::format(format, std::forward<Args>(args)...));
}

// An argument that is an attribute in some versions of an operator and an input in others.
struct Argument {
  const char* name;
  int input = -1;
};

class Call {
 public:
  explicit Call(const sw_call& call) : call_(call) {}

  int opset() const { return call_.opset; }
  int input_count() const { return call_.input_count; }
  int output_count() const { return call_.output_count; }
  bool has_input(int index) const { return index >= 0 && index < call_.input_count && call_.inputs[index]; }
  bool has_attribute(std::string_view name) const { return attribute(name) != nullptr; }
  std::int32_t dtype(int index) const { return tensor(index).dtype; }
  // Unsupported if an extent is unknown.
  Ints shape(int index) const;

  // None if the call leaves the argument out. Unsupported if it is known only at run time.
  std::optional<Ints> ints(Argument argument) const;
  std::optional<std::vector<double>> floats(Argument argument) const;
  // Refuses a list of any other length than `count`.
  Ints ints(Argument argument, std::size_t count, std::int64_t otherwise) const;
  std::int64_t integer(const char* name, std::int64_t otherwise) const { return ints({name}, 1, otherwise)[0]; }
  std::string text(const char* name, const char* otherwise) const;
  // The dimensions that an argument lists, counted from the front. If it is left out, the first `otherwise`.
  std::vector<int> dims(Argument argument, std::size_t rank, std::size_t otherwise) const;

 private:
  const sw_tensor& tensor(int index) const;
  const sw_value* attribute(std::string_view name) const;
  const sw_value* value(Argument argument) const;

  const sw_call& call_;
};

struct Dim {
  Factors factors;
  std::int32_t fit = SW_DIM_EXACT;
};
using Dims = std::vector<Dim>;

class Map {
 public:
  explicit Map(const sw_map_sink& sink) : sink_(sink) {}

  std::int32_t factor(const std::string& name, std::int64_t size, std::int32_t role = SW_FACTOR_FREE) const;
  void input(int index, const Dims& own, std::uint32_t flags = 0) const;
  void output(std::int32_t dtype, const Dims& own) const;
  void linear(const Factors& inputs) const;
  void flops(double coefficient, const Factors& factors) const;
  void aliases() const { sink_.aliases(sink_.self); }
  void steps(const Factors& factors, const std::string& text) const {
    sink_.steps(sink_.self, static_cast<std::int32_t>(factors.size()), factors.data(), text.c_str());
  }
  void value(const std::string& steps) const { sink_.value(sink_.self, steps.c_str()); }

  // For an operator whose output dimension d is factor d, and whose input 0 is read through a window wherever
  // `windowed` says so. Declares those factors and the two tensors.
  void windows(std::int32_t dtype, const Ints& shape, const std::vector<bool>& windowed, const std::vector<bool>& whole,
               std::uint32_t input_flags = 0) const;

 private:
  void dims(const Dims& dims) const;

  const sw_map_sink& sink_;
};

class Local {
 public:
  Local(const Call& call, const sw_local_sink& sink) : call_(call), sink_(sink) {}

  // Where the call passes it; if it does not, as an attribute.
  void replace(Argument argument, const Ints& values) const;
  void replace(Argument argument, const std::vector<double>& values) const;
  void replace(const char* attribute, std::int64_t value) const;
  void remove(const char* attribute) const;
  // Of input 0, and of output 0.
  void read(int dim, std::int64_t begin, std::int64_t end) const { sink_.read(sink_.self, 0, dim, begin, end); }
  void resample(int dim, std::int64_t extent, const Ints& indices, const std::vector<double>& weights = {}) const;

 private:
  void replace(Argument argument, const sw_value& value) const;

  const Call& call_;
  const sw_local_sink& sink_;
};

// A resampled shard lists an index for each of its positions, so a split that leaves it too long is unsupported.
void check_resampled(std::int64_t length);

// "[8, 16]"
std::string list_text(const Ints& values);

// Checked, since attributes may hold anything.
std::int64_t times(std::int64_t a, std::int64_t b);
std::int64_t product(std::span<const std::int64_t> values);

template <typename Sink, typename Work>
std::int32_t guarded(const Sink* sink, const Work& work) noexcept {
  try {
    work();
    return SW_OK;
  } catch (const std::exception& error) {
    sink->fail(sink->self, error.what());
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure ? failure->status : SW_REFUSED;
  }
}

// `Op` is made from a Call. It has describe(Map), and localise(Shards, Local) if ranks' calls differ.
template <typename Op>
sw_sharder sharder(const char* const* attributes, std::uint64_t inputs_read = 0) {
  sw_sharder table{sizeof(sw_sharder), nullptr, attributes, inputs_read, nullptr, nullptr};
  table.bind = [](void*, const sw_call* call, const sw_map_sink* sink) {
    return guarded(sink, [&] { Op(Call(*call)).describe(Map(*sink)); });
  };
  if constexpr (requires { &Op::localise; }) {
    table.localise = [](void*, const sw_call* call, const sw_shard* shards, const sw_local_sink* sink) {
      const Call view(*call);
      return guarded(sink, [&] { Op(view).localise(shards, Local(view, *sink)); });
    };
  }
  return table;
}

struct Operator {
  const char* name;
  sw_sharder sharder;
};

std::vector<Operator> reshape_operators();
std::vector<Operator> slice_operators();
std::vector<Operator> pad_operators();
std::vector<Operator> einsum_operators();
std::vector<Operator> window_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> quantised_concat_operators();

}  // namespace shardwright::plugins
