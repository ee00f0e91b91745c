#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "solver/solve.h"

namespace shardwright::cli {

// While it lives, Ctrl-C ends a search with its best so far, and a long search says on standard error that it is
// working: on one line of a terminal, or else on a new line now and then.
class SearchMonitor {
 public:
  SearchMonitor();
  ~SearchMonitor();
  SearchMonitor(const SearchMonitor&) = delete;
  SearchMonitor& operator=(const SearchMonitor&) = delete;

  solver::Options options(std::optional<double> seconds);

 private:
  void report_until(const std::stop_token& stop);

  std::mutex mutex_;
  std::string standing_;  // How near the solver is to its bound, if it has been running for long.
  // A thread, since much of a search goes by with no word from the solver.
  std::jthread reporter_;
};

}  // namespace shardwright::cli
