#include "tabu/cover_matrix.hpp"

#include <array>

#include "index/pivot_filter.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr size_t kMaxChunks = 12'000'000;

template <class Visit>
void for_each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

uint16_t get_panel_mask(size_t count, size_t panel) {
  return static_cast<uint16_t>((1U << std::min(kPanelRows, count - panel * kPanelRows)) - 1);
}

// Finds the covering candidates of clients, among whole panels of candidates.
class CoverBuilder {
 public:
  CoverBuilder(const Prefilter& prefilter, const SearchTask& task,
               SparseBitsets& covering_candidates, Executor& executor)
      : prefilter_(prefilter),
        task_(task),
        covering_candidates_(covering_candidates),
        executor_(executor) {}

  double get_reduced_radius(Id client, double alpha) const {
    return task_.clients.metric().to_reduced(alpha * task_.radii[client]);
  }

  // `near` lists the candidates to test, ascending.
  void add_clients(const Ids& clients, const Ids& near) const {
    Ids columns;
    for (const Id candidate : near) {
      if (!columns.empty() && candidate <= columns.back()) continue;
      const size_t first = candidate / kPanelRows * kPanelRows;
      for (Id i = first; i < std::min(first + kPanelRows, task_.candidates.size()); ++i)
        columns.push_back(i);
    }
    const PackedMatrix candidates(prefilter_, task_.candidates, list_rows(columns), executor_);
    const double cost = static_cast<double>(candidates.size()) * (candidates.cost() + 0.5);
    executor_.parallel_for_ranges(clients.size(), cost, 96, [&](size_t first, size_t last) {
      const PackedMatrix block(prefilter_, task_.clients,
                               slice_rows(list_rows(clients), first, last), executor_);
      scan_block(block, candidates);
    });
  }

 private:
  // One set of the cover matrix: a client at one alpha.
  struct Ball {
    size_t set;
    double alpha;
    float certain_limit, possible_limit;  // approximate values up to which a candidate covers it
  };

  void scan_block(const PackedMatrix& block, const PackedMatrix& candidates) const {
    // Very long lists are truncated, which bounds the size of the matrix.
    const size_t max_chunks = std::max(kMaxChunks / covering_candidates_.size(), size_t{64});
    const size_t ball_count = covering_candidates_.size() / task_.clients.size();  // per client
    std::vector<Ball> balls;
    for (size_t i = 0; i < block.size(); ++i) {
      const ErrorBound error_bound = block.get_error_bound(i, candidates);
      for (size_t ball = 0; ball < ball_count; ++ball) {
        const double alpha = ball == 0 ? task_.alpha : task_.margin_alpha;
        const double reduced = get_reduced_radius(block.id(i), alpha) * prefilter_.reduced_scale;
        balls.push_back({ball * task_.clients.size() + block.id(i), alpha,
                         ErrorBound::to_float(error_bound.get_lower(reduced)),
                         ErrorBound::to_float(error_bound.get_upper(reduced))});
      }
    }
    std::array<uint16_t, 64> certain{}, possible{};
    Ids offsets, ambiguous;
    DistanceComputer computer;
    const auto add_columns = [&](const Ball& ball, Id client, size_t column, float* values,
                                 size_t n) {
      const uint64_t panels =
          kernels->mark_at_most(values, n, ball.possible_limit, possible.data());
      if (panels == 0) return;
      kernels->mark_at_most(values, n, ball.certain_limit, certain.data());
      offsets.clear();
      ambiguous.clear();
      for_each_bit(panels, [&](size_t panel) {
        for_each_bit(possible[panel] & ~certain[panel], [&](size_t lane) {
          offsets.push_back(static_cast<Id>(panel * kPanelRows + lane));
          ambiguous.push_back(candidates.id(column + offsets.back()));
        });
      });
      if (!ambiguous.empty()) {
        const auto exact = computer.set_query(task_.clients, client)
                               .compute_distances(task_.candidates, list_rows(ambiguous));
        for (size_t j = 0; j < ambiguous.size(); ++j) {
          if (!is_covered(exact[j], task_.radii[client], ball.alpha)) continue;
          certain[offsets[j] / kPanelRows] |= 1U << offsets[j] % kPanelRows;
        }
      }
      for_each_bit(panels, [&](size_t panel) {
        if (covering_candidates_[ball.set].count >= max_chunks) return;
        covering_candidates_.append(
            ball.set, candidates.id(column + panel * kPanelRows) / kPanelRows, certain[panel]);
      });
    };
    block.scan_rows(0, block.size(), candidates, executor_,
                    [&](size_t i, size_t column, float* values, size_t n) {
                      std::fill(values + n, values + PackedMatrix::pad_to_panels(n),
                                std::numeric_limits<float>::infinity());
                      for (const Ball& ball : std::span(balls).subspan(i * ball_count, ball_count))
                        add_columns(ball, block.id(i), column, values, n);
                    });
  }

  const Prefilter& prefilter_;
  const SearchTask& task_;
  SparseBitsets& covering_candidates_;
  Executor& executor_;
};

SparseBitsets find_covering_candidates(const Prefilter& prefilter, const SearchTask& task,
                                       Executor& executor) {
  SparseBitsets covering_candidates(task.clients.size() * (task.margin_alpha > 0 ? 2 : 1));
  if (covering_candidates.size() == 0) return covering_candidates;
  const CoverBuilder builder(prefilter, task, covering_candidates, executor);
  const Ids rows = make_id_range(task.clients.size());
  std::vector<double> values;
  for (const Id client : rows) values.push_back(builder.get_reduced_radius(client, task.alpha));
  const Ids all = make_id_range(task.candidates.size());
  // With cheap distances, most of the work is in storing the result, and pruning saves nothing.
  const double unfiltered_cost = prefilter.cost(task.clients.metric()) < 1 ? 0 : 0.8;
  const RangeQueries range_queries{task.clients, rows, task.candidates, all, values,
                                   {},           0,    unfiltered_cost};
  const Ids remaining = visit_neighborhoods(
      prefilter, range_queries, executor, [&](const Neighborhood& neighborhood) {
        builder.add_clients(neighborhood.queries, neighborhood.rows);
      });
  builder.add_clients(remaining, all);
  executor.set_progress_range(0, 1);
  return covering_candidates;
}

}  // namespace

SparseBitsets SparseBitsets::transpose(size_t count, Executor& executor) const {
  SparseBitsets result(count);
  const size_t panels = PackedMatrix::pad_to_panels(count) / kPanelRows;
  // Each task fills the sets of a range of panels, from squares of 16 by 16 bits.
  const size_t tasks = size() * panels > 100'000 ? executor.thread_count() : 1;
  executor.parallel_for(tasks, [&](size_t task) {
    const size_t first = panels * task / tasks;
    const size_t last = panels * (task + 1) / tasks;
    std::vector<std::array<uint16_t, kPanelRows>> squares(last - first);
    std::vector<uint16_t> used(last - first);
    for (size_t top = 0; top < size(); top += kPanelRows) {
      executor.check_interrupt();
      for (size_t i = top; i < std::min(size(), top + kPanelRows); ++i) {
        for (const Chunk chunk : sets_[i]) {
          const size_t index = (chunk >> 16) - first;
          if (index >= squares.size()) continue;
          squares[index][i - top] = static_cast<uint16_t>(chunk);
          used[index] |= static_cast<uint16_t>(chunk);
        }
      }
      for (size_t index = 0; index < squares.size(); ++index) {
        if (used[index] == 0) continue;
        const auto quarters =
            std::bit_cast<std::array<uint64_t, 4>>(std::exchange(squares[index], {}));
        for_each_bit(std::exchange(used[index], 0), [&](size_t lane) {
          uint64_t column = 0;
          for (size_t q = 0; q < 4; ++q) {  // the product gathers four bits that lie 16 apart
            column |= ((quarters[q] >> lane & 0x0001000100010001) * 0x1000200040008000 >> 60)
                      << 4 * q;
          }
          result.append((first + index) * kPanelRows + lane, top / kPanelRows,
                        static_cast<uint16_t>(column));
        });
      }
    }
  });
  return result;
}

CoverMatrix::CoverMatrix(const Prefilter& prefilter, const SearchTask& task, Executor& executor)
    : required_count(task.clients.size()),
      covering_candidates(find_covering_candidates(prefilter, task, executor)),
      clients(covering_candidates.transpose(task.candidates.size(), executor)),
      all_candidates(1) {
  covering_counts.resize(required_count);
  for (size_t x = 0; x < required_count; ++x)
    covering_counts[x] = kernels->count_members(covering_candidates[x]);
  const size_t count = task.candidates.size();
  for (size_t panel = 0; panel * kPanelRows < count; ++panel) {
    all_candidates.append(0, panel, get_panel_mask(count, panel));
  }
}

}  // namespace fairspread
