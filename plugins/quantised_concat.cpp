// QLinearConcat, whose inputs are the result's scale and zero point, and then each tensor with its own two. Every
// dimension but the joined one is split.

#include "plugins/support.h"

namespace shardwright::plugins {
namespace {

class QuantisedConcat {
 public:
  explicit QuantisedConcat(const Call& call) : call_(call) {}

  void describe(const Map& map) const {
    if (call_.input_count() <= kFirst || (call_.input_count() - kFirst) % kStride != 0)
      refuse("each tensor needs a scale and a zero point");
    if (!call_.has_attribute("axis")) refuse("the argument axis is missing");
    Ints shape = call_.shape(kFirst);
    const int axis = call_.dims({"axis"}, shape.size(), 1).at(0);
    for (int input = kFirst + kStride; input < call_.input_count(); input += kStride) {
      const Ints own = call_.shape(input);
      if (own.size() != shape.size()) refuse("the shapes {} and {} differ in rank", list_text(shape), list_text(own));
      const std::int64_t joined = times(shape[axis], 1) + own[axis];
      shape[axis] = own[axis];
      if (own != shape) refuse("input {} has the shape {}, not {}", input, list_text(own), list_text(shape));
      shape[axis] = joined;
    }

    Dims dims;
    for (int dim = 0; dim < shape.size(); ++dim)
      dims.push_back(
          {{map.factor(fmt::format("d{}", dim), shape[dim], dim == axis ? SW_FACTOR_WHOLE : SW_FACTOR_FREE)}});
    map.output(call_.dtype(kFirst), dims);
    dims[axis] = {};
    for (int input = kFirst; input < call_.input_count(); input += kStride) map.input(input, dims);
  }

 private:
  static constexpr int kFirst = 2, kStride = 3;

  Call call_;
};

}  // namespace

std::vector<Operator> quantised_concat_operators() {
  static constexpr const char* kAttributes[] = {"axis", nullptr};
  return {{"com.microsoft.QLinearConcat", sharder<QuantisedConcat>(kAttributes)}};
}

}  // namespace shardwright::plugins
