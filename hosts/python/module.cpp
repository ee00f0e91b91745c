// The C API's objects as Python objects. JSON stays text here; shardwright/ makes it Python.

#include <cstring>
#include <memory>

#include <nanobind/nanobind.h>
#include <shardwright/shardwright.h>

namespace nb = nanobind;

namespace {

template <typename T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;

// A name in a model need not be UTF-8.
nb::object decoded(const char* text) {
  PyObject* result = PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace");
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

nb::object hook(const char* name) { return nb::module_::import_("shardwright._errors").attr(name); }

// Other threads run meanwhile. An exception that a callback left set, such as KeyboardInterrupt, wins over the error.
template <typename Call>
void run(const Call& call) {
  Owned<sw_error, sw_error_free> error;
  {
    const nb::gil_scoped_release released;
    error.reset(call());
  }
  if (PyErr_Occurred()) throw nb::python_error();
  if (error) hook("fail")(sw_error_code(error.get()), decoded(sw_error_message(error.get())));
}

template <typename T, auto Free, typename Call>
Owned<T, Free> made(const Call& call) {
  Owned<T, Free> owned;
  run([&] {
    T* result = nullptr;
    sw_error* error = call(&result);
    owned.reset(result);
    return error;
  });
  return owned;
}

template <typename Call>
nb::object text(const Call& call) {
  return decoded(made<char, sw_text_free>(call).get());
}

void send_log(void*, int32_t level, const char* message) {
  const nb::gil_scoped_acquire held;
  if (PyErr_Occurred()) return;
  try {
    hook("log")(level >= SW_LOG_WARNING, decoded(message));
  } catch (nb::python_error& error) {
    error.restore();
  }
}

int32_t is_uninterrupted(void*) {
  const nb::gil_scoped_acquire held;
  return !PyErr_Occurred() && PyErr_CheckSignals() == 0;
}

struct Engine {
  Owned<sw_engine, sw_engine_free> handle;

  explicit Engine(const char* options)
      : handle(made<sw_engine, sw_engine_free>(
            [&](sw_engine** out) { return sw_engine_new(options, send_log, nullptr, out); })) {}

  nb::object query(const char* line) const {
    return text([&](char** out) { return sw_query(handle.get(), line, out); });
  }
};

struct Graph {
  Owned<sw_graph, sw_graph_free> handle;

  Graph() : handle(made<sw_graph, sw_graph_free>(sw_graph_new)) {}
  explicit Graph(const nb::bytes& path)
      : handle(made<sw_graph, sw_graph_free>(
            [name = path.c_str()](sw_graph** out) { return sw_graph_read_onnx(name, out); })) {}

  template <auto Add>
  void add(const char* piece) {
    run([&] { return Add(handle.get(), piece); });
  }
};

struct Plan {
  Owned<sw_plan, sw_plan_free> handle;

  Plan(const Engine& engine, const Graph& graph, const char* request)
      : handle(made<sw_plan, sw_plan_free>([&](sw_plan** out) {
          return sw_plan_new(engine.handle.get(), graph.handle.get(), request, is_uninterrupted, nullptr, out);
        })) {}

  Plan(const Plan& whole, int64_t stage)
      : handle(
            made<sw_plan, sw_plan_free>([&](sw_plan** out) { return sw_plan_stage(whole.handle.get(), stage, out); })) {
  }

  template <auto Read>
  nb::object read() const {
    return text([&](char** out) { return Read(handle.get(), out); });
  }

  template <auto Read>
  nb::object read_for(int64_t rank) const {
    return text([&](char** out) { return Read(handle.get(), rank, out); });
  }

  nb::object explain(const char* name) const {
    return text([&](char** out) { return sw_plan_explain(handle.get(), name, out); });
  }

  nb::object update(const char* weight, int64_t rank) const {
    return text([&](char** out) { return sw_plan_update(handle.get(), weight, rank, out); });
  }

  template <auto Write>
  void write(const nb::bytes& path) const {
    run([&, name = path.c_str()] { return Write(handle.get(), name); });
  }
};

}  // namespace

NB_MODULE(_shardwright, module) {  // NOLINT(performance-unnecessary-value-param)
  nb::set_leak_warnings(false);    // A user's globals may hold a plan to the end.
  module.attr("version") = sw_version();
  nb::class_<Engine>(module, "Engine").def(nb::init<const char*>()).def("query", &Engine::query);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def(nb::init<const nb::bytes&>())
      .def("add_tensor", &Graph::add<sw_graph_add_tensor>)
      .def("add_node", &Graph::add<sw_graph_add_node>)
      .def("add_output", &Graph::add<sw_graph_add_output>);
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<const Engine&, const Graph&, const char*>())
      .def(nb::init<const Plan&, int64_t>())
      .def("summary", &Plan::read<sw_plan_summary>)
      .def("text", &Plan::read<sw_plan_text>)
      .def("tensors", &Plan::read<sw_plan_tensors>)
      .def("nodes", &Plan::read<sw_plan_nodes>)
      .def("program", &Plan::read_for<sw_plan_program>)
      .def("update", &Plan::update)
      .def("step", &Plan::read<sw_plan_step>)
      .def("step_parts", &Plan::read_for<sw_plan_step_parts>)
      .def("step_text", &Plan::read<sw_plan_step_text>)
      .def("explain", &Plan::explain)
      .def("report", &Plan::write<sw_plan_report>)
      .def("save", &Plan::write<sw_plan_save>)
      .def("emit", &Plan::write<sw_plan_emit>);
}
