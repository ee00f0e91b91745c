#include "cli/progress.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>

#include <fmt/core.h>
#include <unistd.h>

namespace shardwright::cli {
namespace {

// A log gets its lines ever further apart.
constexpr std::chrono::seconds kTerminalPause{1}, kFirstLogPause{5}, kLongestLogPause{60};
constexpr const char* kClearLine = "\r\033[K";

volatile std::sig_atomic_t interrupted = 0;

std::string standing_text(const solver::Progress& progress) {
  if (progress.seconds < 1) return "";
  if (!progress.cost) return ": nothing fits yet";
  const double gap = 100.0 * (*progress.cost - progress.lower_bound) / std::max<double>(*progress.cost, 1);
  return fmt::format(": within {:.2f}% of the best possible", gap);
}

}  // namespace

SearchMonitor::SearchMonitor() : reporter_([this](const std::stop_token& stop) { report_until(stop); }) {
  // A second Ctrl-C ends the program, as usual.
  std::signal(SIGINT, [](int) {
    interrupted = 1;
    std::signal(SIGINT, SIG_DFL);
  });
}

SearchMonitor::~SearchMonitor() { std::signal(SIGINT, SIG_DFL); }

solver::Options SearchMonitor::options(std::optional<double> seconds) {
  const auto proceed = [this](const solver::Progress& progress) {
    const std::scoped_lock lock(mutex_);
    standing_ = standing_text(progress);
    return interrupted == 0;
  };
  return {.seconds = seconds, .proceed = proceed};
}

void SearchMonitor::report_until(const std::stop_token& stop) {
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  const auto start = std::chrono::steady_clock::now();
  std::chrono::seconds due = is_terminal ? kTerminalPause : kFirstLogPause;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  while (!stopped.wait_until(lock, stop, start + due, [&] { return stop.stop_requested(); })) {
    due = std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now() - start);
    const std::string line = fmt::format("searching for {} s{}", due.count(), standing_);
    std::fputs((is_terminal ? kClearLine + line + "; Ctrl-C takes the best so far" : line + "\n").c_str(), stderr);
    due += is_terminal ? kTerminalPause : std::min(due, kLongestLogPause);
  }
  if (is_terminal && due > kTerminalPause) std::fputs(kClearLine, stderr);
}

}  // namespace shardwright::cli
