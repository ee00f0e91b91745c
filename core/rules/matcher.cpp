#include "core/rules/matcher.h"

#include <numeric>

#include <fmt/format.h>

#include "core/support/limits.h"

namespace shardwright {
namespace {

using Kind = PatternTerm::Kind;

bool takes_many_dims(const PatternTerm& term) { return term.kind == Kind::run || term.kind == Kind::number; }

}  // namespace

FactorId Matcher::add_factor(std::string name, std::int64_t size, bool whole) {
  factors_.push_back({std::move(name), size, whole});
  sized_by_.emplace_back(size == kUnknown ? "" : "the rule");
  return static_cast<FactorId>(factors_.size() - 1);
}

FactorIds& Matcher::named(std::string_view name) {
  const auto found = std::ranges::find(scope_.factors, name, &Scope::NamedFactors::name);
  return (found != scope_.factors.end() ? *found : scope_.factors.emplace_back(name)).factors;
}

FactorId Matcher::single(const PatternTerm& term) {
  if (term.kind == Kind::number) return add_factor(std::to_string(term.number), term.number, true);
  FactorIds& own = named(term.name);
  if (own.empty()) own.push_back(add_factor(term.name, kUnknown));
  return own[0];
}

// If the term `adds` its dimensions, as in an output, `rank` is without them.
std::optional<Matcher::Dims> Matcher::anchored_dims(const PatternTerm& term, std::int64_t rank, bool adds) {
  const Scope::Argument* argument = term.anchor.empty() ? nullptr : scope_.argument(term.anchor);
  if (!argument) return std::nullopt;
  const RuleValue value = interpreter_.value_of(*argument);
  if (is_none(value)) return std::nullopt;
  Dims dims;
  if (const auto* word = std::get_if<std::string>(&value); word && (*word == "all" || *word == "reversed")) {
    // In an output, "all" is all of the first input's dimensions.
    dims.resize(adds ? first_rank_ : rank);
    std::iota(dims.begin(), dims.end(), 0);
    if (*word == "reversed") std::ranges::reverse(dims);
    return dims;
  }
  const std::vector<std::int64_t> axes = takes_many_dims(term) ? as_integers(value) : std::vector{as_integer(value)};
  if (adds) rank += static_cast<std::int64_t>(axes.size());
  if (rank > kMaxRank) refuse("{} dimensions are above the limit of {}", rank, kMaxRank);
  for (const std::int64_t axis : axes) {
    if (axis < -rank || axis >= rank) refuse("{} is {}, outside the {} dimensions", term.anchor, axis, rank);
    const int dim = static_cast<int>(axis < 0 ? axis + rank : axis);
    if (std::ranges::count(dims, dim) > 0) refuse("{} names dimension {} twice", term.anchor, dim);
    dims.push_back(dim);
  }
  return dims;
}

// None for a run whose length only the shape can tell.
std::optional<std::int64_t> Matcher::length_of(const PatternTerm& term) {
  if (term.kind != Kind::run) return 1;
  if (!term.length.empty()) {
    if (const Scope::Argument* argument = scope_.argument(term.length))
      return as_integer(interpreter_.value_of(*argument));
    if (const FactorIds sizes = scope_.factors_named(term.length); sizes.size() == 1) {
      if (factors_[sizes[0]].size == kUnknown) unsupported("{} is not known until run time", term.length);
      return factors_[sizes[0]].size;
    }
  }
  if (std::ranges::count(exact_runs_, term.name) == 0) return std::nullopt;
  return named(term.name).size();
}

// Shares `dims` out among `terms` from the right, since it is leading dimensions that broadcasting leaves out.
bool Matcher::assign_terms(std::span<const PatternTerm* const> terms, const Dims& dims, const MatchedShape& subject,
                           Assigned& assigned) {
  absl::InlinedVector<std::optional<std::int64_t>, 8> lengths;
  std::int64_t next_label = static_cast<std::int64_t>(dims.size());
  for (const PatternTerm* term : terms) next_label -= lengths.emplace_back(length_of(*term)).value_or(0);
  if (std::count(lengths.begin(), lengths.end(), std::nullopt) > 1) return false;
  std::int64_t left = static_cast<std::int64_t>(dims.size());
  bool fits = true;
  const std::size_t first = assigned.size();
  assigned.resize(first + terms.size());
  for (std::size_t i = terms.size(); i-- > 0;) {
    const std::int64_t wanted = lengths[i].value_or(std::max<std::int64_t>(next_label, 0));
    const std::int64_t given = std::clamp<std::int64_t>(wanted, 0, left);
    fits = fits && (given == wanted || terms[i]->broadcast);
    assigned[first + i].first = terms[i];
    assigned[first + i].second.assign(dims.begin() + left - given, dims.begin() + left);
    left -= given;
  }
  if (!fits || left > 0)
    refuse("{} has the shape {}, with the wrong number of dimensions", subject.name, to_text(subject.shape));
  return true;
}

bool Matcher::try_match(MatchedShape& subject) {
  const auto rank = static_cast<std::int64_t>(subject.shape.size());
  Assigned assigned;
  Dims rest(rank);
  std::iota(rest.begin(), rest.end(), 0);
  absl::InlinedVector<const PatternTerm*, 8> terms;
  for (const PatternTerm& term : *subject.pattern) {
    std::optional<Dims> dims = anchored_dims(term, rank, false);
    if (!dims) {
      terms.push_back(&term);
      continue;
    }
    // One anchored dimension also parts the terms before it from those after it.
    if (!takes_many_dims(term)) {
      auto* const at = std::ranges::lower_bound(rest, (*dims)[0]);
      if (!assign_terms(terms, Dims(rest.begin(), at), subject, assigned)) return false;
      rest.erase(rest.begin(), at);
      terms.clear();
    }
    for (const int dim : *dims) {
      if (std::ranges::count(rest, dim) == 0)
        refuse("{} names a dimension of {} that is out of place", term.anchor, subject.name);
      rest.erase(std::ranges::find(rest, dim));
    }
    assigned.emplace_back(&term, std::move(*dims));
  }
  if (!assign_terms(terms, rest, subject, assigned)) return false;
  subject.dims.resize(rank);
  subject.terms.resize(subject.formulas.size());
  for (const auto& [term, dims] : assigned) {
    bind_term(*term, dims, subject);
    for (const int dim : subject.terms.empty() ? Dims() : dims) subject.terms[dim] = term;
  }
  return true;
}

void Matcher::bind_term(const PatternTerm& term, const Dims& dims, MatchedShape& subject) {
  if (term.kind == Kind::run) {
    const bool is_fixed = std::ranges::count(exact_runs_, term.name) > 0;
    FactorIds& run = named(term.name);
    const std::size_t known = run.size();
    if (is_fixed ? known < dims.size() : known > dims.size() && !term.broadcast) {
      refuse("{} has the shape {}, with the wrong number of dimensions", subject.name, to_text(subject.shape));
    }
    for (std::size_t i = known; i < dims.size(); ++i) run.push_back(add_factor(term.name, kUnknown));
    // Broadcasting aligns from the right, so new factors go in front.
    std::reverse(run.begin() + known, run.end());
    std::rotate(run.begin(), run.begin() + known, run.end());
    if (!term.broadcast && !is_fixed) exact_runs_.push_back(term.name);
    for (std::size_t i = 0; run.size() > known && i < run.size(); ++i)
      factors_[run[i]].name.erase(term.name.size()).append(fmt::format_int(i).c_str());
    for (std::size_t i = 0; i < dims.size(); ++i) bind_dim(term, run[run.size() - dims.size() + i], dims[i], subject);
    return;
  }
  for (const int dim : dims) {
    const std::int64_t extent = subject.shape[dim];
    if (term.kind == Kind::number) {
      if (extent != term.number && extent != kUnknown && (!term.broadcast || extent != 1)) {
        refuse("dimension {} of {} is {}, not {}", dim, subject.name, extent, term.number);
      }
    } else if (term.kind == Kind::product) {
      for (const PatternTerm& part : term.parts) subject.dims[dim].factors.push_back(single(part));
      if (term.broadcast && extent == 1) {
        subject.dims[dim].fit = Fit::broadcast;
      } else {
        products_.push_back({&subject, dim});
      }
    } else if (term.name == pieces_) {
      subject.piece_dim = dim;
    } else {
      bind_dim(term, single(term), dim, subject);
    }
  }
}

void Matcher::bind_dim(const PatternTerm& term, FactorId id, int dim, MatchedShape& subject) {
  Factor& factor = factors_[id];
  const std::int64_t extent = subject.shape[dim];
  if (term.at_least && factor.size != kUnknown && extent > factor.size) {
    factor.whole = true;  // Equal splits of unequal extents would not line up.
    return;
  }
  subject.dims[dim].factors = {id};
  if (term.broadcast && (extent == 1 || (subject.holds_sizes && extent == kUnknown))) {
    subject.dims[dim].fit = Fit::broadcast;
  } else if (factor.size == kUnknown) {
    factor.size = extent;
    sized_by_[id] = subject.name;
  } else if (extent != kUnknown && extent != factor.size) {
    refuse("{} is {} in {} but {} in {}", factor.name, factor.size, sized_by_[id], extent, subject.name);
  }
}

// An axis of the mesh cuts one factor, so tensors of unrelated shapes can be split at once only by a factor that they
// all have: along each leading dimension, the greatest common divisor of their extents.
void Matcher::share(std::span<MatchedShape* const> lists) {
  const std::string& name = lists[0]->pattern->front().name;
  const std::size_t length = std::ranges::count(lists, lists[0]->name, &MatchedShape::name);
  std::size_t rank = kMaxRank;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    const Shape& shape = lists[i]->shape;
    lists[i]->terms.assign(lists[i]->formulas.size(), lists[i]->pattern->data());
    if (shape != lists[i % length]->shape || !is_known(shape) || elements(shape) == 0)
      unsupported("the lists' tensors differ in shape, are empty, or have shapes that are not known");
    lists[i]->dims.resize(shape.size());
    rank = std::min(rank, shape.size());
  }
  for (std::size_t dim = 0; dim < rank; ++dim) {
    std::int64_t common = 0;
    for (const MatchedShape* subject : lists) common = std::gcd(common, subject->shape[dim]);
    const FactorId shared = add_factor(name + std::to_string(dim), common);
    named(name).push_back(shared);
    for (MatchedShape* subject : lists) {
      const std::int64_t rest = subject->shape[dim] / common;
      subject->dims[dim].factors = {shared};
      if (rest > 1) subject->dims[dim].factors.push_back(add_factor(std::to_string(rest), rest, true));
    }
  }
}

void Matcher::solve_products() {
  for (std::size_t before = 0; before != products_.size();) {
    before = products_.size();
    std::erase_if(products_, [&](const Product& product) {
      const std::int64_t extent = product.subject->shape[product.dim];
      FactorIds open;
      Shape known;
      for (const FactorId id : product.subject->dims[product.dim].factors) {
        sized_by_[id].empty() ? open.push_back(id) : known.push_back(factors_[id].size);
      }
      if (open.size() > 1) return false;
      check_shape(known);
      const std::int64_t part = elements(known);
      const bool decided = extent != kUnknown && is_known(known);
      if (decided && (open.empty() || part == 0 ? extent != part : extent % part != 0)) {
        refuse("dimension {} of {} is {}, which is not {}{}", product.dim, product.subject->name, extent,
               open.empty() ? "" : "a multiple of ", part);
      }
      if (open.empty()) return true;
      if (decided && part == 0) return false;
      factors_[open[0]].size = decided ? extent / part : kUnknown;
      sized_by_[open[0]] = product.subject->name;
      return true;
    });
  }
  if (!products_.empty()) {
    unsupported("nothing tells the factors of dimension {} of {} apart", products_[0].dim, products_[0].subject->name);
  }
}

void Matcher::match(std::span<MatchedShape> subjects, std::string_view pieces) {
  pieces_ = pieces;
  first_rank_ = subjects.empty() ? 0 : static_cast<std::int64_t>(subjects[0].shape.size());
  // A pattern with two runs of unknown length is tried again once other shapes have fixed one of them.
  absl::InlinedVector<MatchedShape*, 4> waiting, inner;
  for (MatchedShape& subject : subjects) {
    if (!subject.pattern->empty() && subject.pattern->front().kind == Kind::shared) {
      inner.push_back(&subject);
    } else if (!try_match(subject)) {
      waiting.push_back(&subject);
    }
  }
  if (!inner.empty()) share({inner.data(), inner.size()});
  for (MatchedShape* subject : waiting) {
    if (!try_match(*subject)) unsupported("nothing tells the runs of dimensions of {} apart", subject->name);
  }
  solve_products();
  for (std::size_t id = 0; id < factors_.size(); ++id) {
    if (sized_by_[id].empty()) factors_[id].size = 1;  // Only broadcast dimensions have it.
  }
  for (MatchedShape& subject : subjects) {
    for (DimMap& dim : subject.dims) {
      if (std::ranges::all_of(dim.factors, [&](FactorId id) { return factors_[id].size == 1; })) dim.fit = Fit::exact;
    }
  }
}

DimMaps Matcher::expand(const PatternTerm& term) {
  DimMaps dims;
  if (term.kind == Kind::number) {
    dims.emplace_back();
    if (term.number != 1) dims[0].factors = {single(term)};
  } else if (term.kind == Kind::product) {
    // Runs in a product pair off from the right.
    for (const PatternTerm& part : term.parts) {
      const DimMaps own = expand(part);
      if (own.size() > dims.size()) dims.insert(dims.begin(), own.size() - dims.size(), DimMap());
      for (std::size_t i = 0; i < own.size(); ++i) {
        FactorIds& factors = dims[dims.size() - own.size() + i].factors;
        factors.insert(factors.end(), own[i].factors.begin(), own[i].factors.end());
      }
    }
  } else {
    for (const FactorId id : scope_.factors_named(term.name)) {
      dims.push_back({term.kind == Kind::ones ? FactorIds() : FactorIds{id}});
    }
  }
  return dims;
}

TensorMap Matcher::output(const Pattern& pattern, std::span<const MatchedShape> inputs, std::string_view piece_name,
                          const FactorIds& pieces) {
  TensorMap tensor{Use::tensor};
  const auto is_anchored = [&](const PatternTerm& term) {
    const Scope::Argument* argument = term.anchor.empty() ? nullptr : scope_.argument(term.anchor);
    return argument && !is_none(interpreter_.value_of(*argument));
  };
  const auto dims_of = [&](const PatternTerm& term) {
    return !piece_name.empty() && term.name == piece_name ? DimMaps{{pieces}} : expand(term);
  };
  const PatternTerm* anchored = nullptr;
  for (const PatternTerm& term : pattern) {
    if (term.kind == Kind::same) {
      const auto input = std::ranges::find(inputs, term.name, &MatchedShape::name);
      if (input == inputs.end()) refuse("{} is absent", term.name);
      return {Use::tensor, {DType::float32, input->shape}, input->dims};
    }
    if (!anchored && is_anchored(term)) {
      anchored = &term;
      continue;
    }
    for (DimMap& dim : dims_of(term)) tensor.dims.push_back(std::move(dim));
  }
  if (anchored) {
    const Dims places = *anchored_dims(*anchored, static_cast<std::int64_t>(tensor.dims.size()), true);
    const DimMaps own =
        anchored->kind == Kind::number ? DimMaps(places.size(), expand(*anchored)[0]) : dims_of(*anchored);
    if (own.size() != places.size())
      refuse("{} names {} dimensions, not {}", anchored->anchor, places.size(), own.size());
    for (int dim = 0; dim <= tensor.dims.size(); ++dim) {
      const auto* place = std::ranges::find(places, dim);
      if (place != places.end()) tensor.dims.insert(tensor.dims.begin() + dim, own[place - places.begin()]);
    }
  }
  for (const DimMap& dim : tensor.dims) {
    Shape sizes;
    for (const FactorId id : dim.factors) sizes.push_back(factors_[id].size);
    check_shape(sizes);
    tensor.type.shape.push_back(is_known(sizes) ? elements(sizes) : kUnknown);
  }
  return tensor;
}

}  // namespace shardwright
