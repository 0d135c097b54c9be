// Pools rows of one or more tables.
#include "runtime/ops/indexing/embedding_bag.h"

#include "runtime/op/indices.h"
#include "runtime/op/packed_weights.h"
#include "runtime/ops/gpu/gpu_frame.h"
#include "runtime/ops/indexing/factories.h"

namespace stator::ops {
namespace {

class EmbeddingBag final : public KernelOp<EmbeddingBag> {
 public:
  struct Sizes {
    int64_t table_rows, width, ids, bags;
  };
  struct Params {
    std::vector<Sizes> tables;
    size_t weights_offset;
  };

  // All tables have the same optional inputs and types.
  explicit EmbeddingBag(OpSpec& spec)
      : pool_(spec.kernels().pool_bag),
        op_(static_cast<kernels::BagOp>(spec.Choice("mode", {"sum", "mean", "max"}))),
        type_(RealTypeOf(spec)),
        has_ends_(spec.has_input(kEnds)),
        has_weights_(spec.has_input(kWeights)),
        wraps_(!spec.Flag(kNoNegativeIndices)),
        wide_ids_(spec.dtype(kIds) == DType::kI64),
        wide_bounds_(spec.dtype(kStarts) == DType::kI64) {
    if (const auto* padding = spec.Find<int64_t>("padding_id")) padding_ = *padding;
    traits_.lacks_host_kernel = type_ != DType::kF32;
    spec.ExpectDType(kTable, type_);
    spec.ExpectIndices(kIds);
    spec.ExpectIndices(kStarts);
    spec.ExpectType(kEnds, spec.type(kStarts));
    spec.ExpectDType(kWeights, type_);
    for (int first = 0; first < spec.input_count(); first += kBagInputs) {
      tables_.push_back({.subject = Cat("ids ", Quoted(spec.input(first + kIds)->name))});
    }
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    for (int t = 0; t < table_count(); ++t) {
      const auto shape = [&](int input) -> const Shape& { return context.shape(Of(t, input)); };
      const Shape& starts = shape(kStarts);
      const Shape& ids = shape(kIds);
      if (shape(kTable).rank() != 2 || ids.rank() != 1 || starts.rank() != 1 ||
          (has_ends_ && shape(kEnds).Count().Contradicts(starts.dim(0)))) {
        return Blame(t, Invalid("ids ", ids, " and offsets ", starts, " do not suit a table ",
                                shape(kTable)));
      }
      if (has_weights_ && shape(kWeights).Count().Contradicts(ids.dim(0))) {
        return Blame(t, Invalid("weights ", shape(kWeights), " do not suit ids ", ids));
      }
      Shape& output = context.output(t);
      output.SetRank(2);
      output.Set(0, starts.dim(0));
      output.Set(1, shape(kTable).dim(1));
    }
    return absl::OkStatus();
  }

  absl::Status Prepare(PrepareContext& context) override {
    for (int t = 0; t < table_count(); ++t) {
      STATOR_ASSIGN_OR_RETURN(tables_[t].narrow, PackNarrowTable(context, Of(t, kTable)));
    }
    return absl::OkStatus();
  }

  std::string Detail() const override {
    return Cat(std::array{"sum", "mean", "max"}[static_cast<int>(op_)],
               has_weights_ ? ", weighted" : "",
               table_count() > 1 ? Cat(", ", table_count(), " tables") : "");
  }

  void Initialize(Params& params) const { params.tables.resize(tables_.size()); }

  void Configure(BindContext& context, Params& params) const {
    int64_t most_ids = 0;
    for (int t = 0; t < table_count(); ++t) {
      const Shape& table = context.shape(Of(t, kTable));
      const int64_t bags = table[1] == 0 ? 0 : context.output(t)[0];
      params.tables[t] = {table[0], table[1], context.shape(Of(t, kIds))[0], bags};
      most_ids = std::max(most_ids, params.tables[t].ids);
    }
    const double staged = context.gpu() != nullptr ? 0 : static_cast<double>(most_ids);
    context.ReserveScratch(staged * sizeof(int64_t));
    params.weights_offset = context.ReserveScratch(staged * sizeof(float));
  }

  void Run(const Params& params, Frame& frame) const {
    // The first rows of the tables to come are on their way while one is pooled.
    for (int t = 0, asked = 0, in_flight = 0; t < table_count(); ++t) {
      for (; asked < table_count() && in_flight < kAhead; ++asked) {
        const Source source = SourceOf(params, frame, asked);
        const int count = FirstIds(source.sizes);
        for (int i = 0; i < count; ++i) source.Prefetch(i);
        in_flight += count;
      }
      if (const absl::Status status = Pool(params, frame, t); !status.ok()) {
        return frame.Fail(Blame(t, status));
      }
      in_flight -= FirstIds(params.tables[t]);
    }
  }

  void Enqueue(const Params& params, const GpuFrame& frame) const {
    const auto has_quads = [](const Sizes& sizes) { return sizes.width % gpu::kQuad == 0; };
    if (frame.is_tuned() && std::ranges::all_of(params.tables, has_quads)) {
      return EnqueueTables<gpu::PoolBags<gpu::kQuad>>(params, frame);
    }
    EnqueueTables<gpu::PoolBags<1>>(params, frame);
  }

 private:
  struct Table {
    std::string subject;  // Of its errors.
    PackedWeights narrow;
  };

  // One table and its ids, in one run.
  struct Source {
    int64_t Id(int64_t i) const { return IndexAt(ids, wide_ids, i); }
    [[gnu::always_inline]] void Prefetch(int64_t i) const {
      const int64_t id = Id(i);
      if (id >= 0 && id < sizes.table_rows) __builtin_prefetch((rows + id * sizes.width).data);
    }

    Sizes sizes;
    PackedWeights rows;
    const void* ids;
    bool wide_ids;
  };

  static constexpr int kTable = 0;
  static constexpr int kIds = 1;
  static constexpr int kStarts = 2;
  static constexpr int kEnds = 3;  // Without them, a bag ends where the next starts.
  static constexpr int kWeights = 4;
  // Bags are too short to overlap their own cache misses, so rows are asked for this far ahead,
  // which is about as many misses as a core keeps in flight.
  static constexpr int kAhead = 24;

  static int Of(int table, int input) { return table * kBagInputs + input; }
  static int FirstIds(const Sizes& sizes) {
    return static_cast<int>(std::min<int64_t>(kAhead, sizes.ids));
  }
  int table_count() const { return static_cast<int>(tables_.size()); }

  template <class Kernel>
  void EnqueueTables(const Params& params, const GpuFrame& frame) const {
    frame.plan().AddKernels(table_count(), [&](int t) {
      const Sizes& sizes = params.tables[t];
      return Kernel::Of(
          {.output = frame.output_reals(type_, t),
           .op = op_,
           .table = frame.reals(Of(t, kTable), type_),
           .table_rows = sizes.table_rows,
           .width = sizes.width,
           .ids = {frame.input(Of(t, kIds)), wide_ids_},
           .id_count = sizes.ids,
           .bag_count = sizes.bags,
           .starts = {frame.input(Of(t, kStarts)), wide_bounds_},
           .ends = {has_ends_ ? frame.input(Of(t, kEnds)) : nullptr, wide_bounds_},
           .weights = has_weights_ ? frame.reals(Of(t, kWeights), type_) : gpu::Reals(),
           .wraps = wraps_,
           .has_padding = padding_.has_value(),
           .padding = padding_.value_or(0),
           .report =
               table_count() == 1 ? frame.reporter() : frame.ReporterFor(tables_[t].subject)});
    });
  }

  absl::Status Blame(int t, const absl::Status& error) const {
    return table_count() == 1 ? error : Within(tables_[t].subject, error);
  }

  [[gnu::always_inline]] Source SourceOf(const Params& params, const Frame& frame, int t) const {
    const PackedWeights& narrow = tables_[t].narrow;
    return {params.tables[t], narrow.empty() ? frame.input<float>(Of(t, kTable)) : narrow,
            frame.input(Of(t, kIds)), wide_ids_};
  }

  int64_t End(const Sizes& sizes, const Frame& frame, int t, int64_t bag) const {
    if (has_ends_) return IndexAt(frame.input(Of(t, kEnds)), wide_bounds_, bag);
    return bag + 1 < sizes.bags ? IndexAt(frame.input(Of(t, kStarts)), wide_bounds_, bag + 1)
                                : sizes.ids;
  }

  absl::Status Pool(const Params& params, const Frame& frame, int t) const {
    const Source source = SourceOf(params, frame, t);
    const Sizes& sizes = source.sizes;
    // A bag's rows and weights, once checked and rid of padding.
    auto* rows = frame.scratch<int64_t>();
    auto* weights = frame.scratch<float>(params.weights_offset);
    for (int64_t bag = 0; bag < sizes.bags; ++bag) {
      const int64_t start = IndexAt(frame.input(Of(t, kStarts)), wide_bounds_, bag);
      const int64_t end = End(sizes, frame, t, bag);
      if (start < 0 || (bag == 0 && start > 0) || start > end || end > sizes.ids) {
        return BadBag(bag, start, end, sizes.ids);
      }
      int64_t count = 0;
      for (int64_t i = start; i < end; ++i) {
        const int64_t id = source.Id(i);
        if ((id < 0 && !wraps_) || !ResolveIndex(id, sizes.table_rows, rows[count])) {
          return BadIndex(id, sizes.table_rows);
        }
        if (i + kAhead < sizes.ids) source.Prefetch(i + kAhead);
        if (has_weights_) weights[count] = frame.input<float>(Of(t, kWeights))[i];
        if (id != padding_) ++count;
      }
      pool_({op_, source.rows, sizes.width, rows, has_weights_ ? weights : nullptr, count,
             frame.output<float>(t) + bag * sizes.width});
    }
    return absl::OkStatus();
  }

  void (*pool_)(const kernels::Bag&);
  kernels::BagOp op_;
  DType type_;
  bool has_ends_;
  bool has_weights_;
  bool wraps_;
  bool wide_ids_;
  bool wide_bounds_;
  std::optional<int64_t> padding_;  // An id that counts for nothing.
  std::vector<Table> tables_;
};

}  // namespace

std::unique_ptr<Op> MakeEmbeddingBag(OpSpec& spec) { return Make<EmbeddingBag>(spec); }

}  // namespace stator::ops
