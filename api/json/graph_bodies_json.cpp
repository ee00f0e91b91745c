// The loops and branches of a GraphDraft.

#include <algorithm>

#include "api/json/graph_json.h"
#include "core/support/limits.h"
#include "core/support/text.h"

namespace shardwright {
namespace {

const std::string& text_at(const Json& object, const char* key) { return text_from(field(object, key), key); }

const Json& optional_list(const Json& object, const char* key) {
  static const Json none = Json::array();
  const Json* list = find_field(object, key);
  return list ? list_from(*list, key) : none;
}

std::optional<std::int64_t> trips_at(const Json& loop, const char* key) {
  if (!find_field(loop, key)) return std::nullopt;
  const std::int64_t trips = integer_field(loop, key, 0);
  if (trips < 0 || trips > kMaxElements) refuse("{} cannot be {}", key, trips);
  return trips;
}

}  // namespace

void GraphDraft::add_nodes(Scope& body, const Json& block) {
  for (const Json& entry : optional_list(block, "nodes")) add_node(body, entry);
}

// Every body gets an input for each tensor that any of them reads from outside.
void GraphDraft::attach(std::vector<Scope> bodies, Control control, Scope& scope, Node& node) {
  std::vector<std::string> captured;
  for (const Scope& body : bodies) {
    std::ranges::copy_if(body.captured, std::back_inserter(captured),
                         [&](const std::string& name) { return std::ranges::count(captured, name) == 0; });
  }
  for (const std::string& name : captured) {
    control.feeds.push_back({static_cast<int>(node.inputs.size() + node.implicit_inputs.size())});
    node.implicit_inputs.push_back(id_of(scope, name));
    for (Scope& body : bodies) body.graph.inputs.push_back(id_of(body, name));
  }
  for (Scope& body : bodies) control.bodies.push_back(std::move(body.graph));
  control.is_always_inlined = true;
  node.control = std::make_shared<const Control>(std::move(control));
}

void GraphDraft::add_loop(Scope& scope, const Json& loop, Node& node) {
  allow_keys(loop, "a loop", {"trips", "while", "expected_trips", "carries", "slices", "stacks", "nodes"});
  const Json &carries = optional_list(loop, "carries"), &slices = optional_list(loop, "slices"),
             &stacks = optional_list(loop, "stacks");
  const Json* condition = find_field(loop, "while");
  Control control{.trips = trips_at(loop, "trips")};
  control.expected_trips = std::max<std::int64_t>(trips_at(loop, "expected_trips").value_or(Control::kDefaultTrips), 1);
  if (condition && (control.trips || !slices.empty())) refuse("a loop with a condition has neither trips nor slices");
  if (!condition && !control.trips && slices.empty()) refuse("a loop needs trips, slices or a condition");
  if (carries.empty() && stacks.empty()) refuse("a loop needs a carry or a stack, or it has no result");

  std::vector<Scope> bodies{{&scope}};
  Scope& body = bodies[0];
  const auto feed = [&](const Json& entry, const char* source, Control::Feed from) {
    from.input = static_cast<int>(node.inputs.size());
    control.feeds.push_back(from);
    node.inputs.push_back(id_of(scope, text_at(entry, source)));
    body.graph.inputs.push_back(add(body, {text_at(entry, "name"), Role::input}));
  };
  for (const Json& carry : carries) {
    allow_keys(carry, "a carry", {"name", "init", "next", "result"});
    feed(carry, "init", {.state = static_cast<int>(control.feeds.size())});
  }
  for (const Json& slice : slices) {
    allow_keys(slice, "a slice", {"name", "of"});
    feed(slice, "of", {.sliced = 0});
  }
  add_nodes(body, loop);

  const auto add_body_output = [&](const std::string& name) {
    body.graph.outputs.push_back(id_of(body, name));
    return static_cast<int>(body.graph.outputs.size() - 1);
  };
  for (const Json& carry : carries) control.yields.push_back({add_body_output(text_at(carry, "next"))});
  for (const Json& stack : stacks) {
    allow_keys(stack, "a stack", {"of", "result"});
    control.yields.push_back({add_body_output(text_at(stack, "of")), 0});
  }
  if (condition) control.goes_on = add_body_output(text_from(*condition, "while"));
  attach(std::move(bodies), std::move(control), scope, node);
  for (const Json* results : {&carries, &stacks}) {
    for (const Json& entry : *results) node.outputs.push_back(add(scope, {text_at(entry, "result")}));
  }
}

void GraphDraft::add_branch(Scope& scope, const Json& branch, Node& node) {
  allow_keys(branch, "a branch", {"index", "results", "cases"});
  const std::vector<std::string> results = texts_field(branch, "results");
  const Json& cases = optional_list(branch, "cases");
  if (results.empty() || cases.empty()) refuse("a branch needs a result and a case");
  node.inputs.push_back(id_of(scope, text_at(branch, "index")));
  Control control{.condition = 0, .is_branch = true, .is_indexed = true};
  for (int i = 0; i < results.size(); ++i) control.yields.push_back({i});

  std::vector<Scope> bodies;
  for (const Json& entry : cases) {
    allow_keys(entry, "a case", {"nodes", "outputs"});
    Scope& body = bodies.emplace_back(Scope{&scope});
    add_nodes(body, entry);
    for (const std::string& name : texts_field(entry, "outputs")) body.graph.outputs.push_back(id_of(body, name));
    if (body.graph.outputs.size() != results.size())
      refuse("case {} has {} outputs, for {} results", bodies.size() - 1, body.graph.outputs.size(), results.size());
  }
  attach(std::move(bodies), std::move(control), scope, node);
  for (const std::string& name : results) node.outputs.push_back(add(scope, {name}));
}

}  // namespace shardwright
