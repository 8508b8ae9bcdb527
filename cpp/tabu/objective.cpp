// The registry of objectives.
#include "tabu/objective.hpp"

namespace fairspread {

constexpr ObjectiveSpec kObjectives[] = {
    {"max-min", create_objective<class MaxMin>, nullptr},
    {"max-sum", create_objective<class MaxSum>, complete_max_sum},
    {"sum-min", create_objective<class SumMin>, complete_sum_min},
};

const ObjectiveSpec& find_objective(const std::string& name) {
  for (const ObjectiveSpec& spec : kObjectives) {
    if (name == spec.name) return spec;
  }
  throw std::invalid_argument("Unknown objective '" + name + "'.");
}

}  // namespace fairspread
