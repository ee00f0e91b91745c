#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/layout/mesh.h"
#include "core/program/primitives.h"
#include "planner/lower/overhead.h"

namespace shardwright::mindir {

struct Source;

Overhead rank_overhead(const RankProgram& program);

// Writes one rank's program to `path`. Returns the name of the file of weights beside it, if it needs one.
std::optional<std::string> write_rank_model(const Source& source, const Mesh& mesh, Rank rank,
                                            const RankProgram& program, const std::filesystem::path& path);

}  // namespace shardwright::mindir
