// The part of RNN, GRU and LSTM that goes step by step through time, in one direction.
#include <cmath>

#include "runtime/op/packed_weights.h"
#include "runtime/ops/elementwise/elementwise.h"
#include "runtime/ops/linear/factories.h"
#include "runtime/ops/linear/quantized_state_product.h"

namespace stator::ops {
namespace {

// The inputs of a Recurrence. Each state is [1, batch, hidden].
constexpr int kGates = 0;    // [time, batch, gates * hidden], with the bias.
constexpr int kWeights = 1;  // [gates * hidden, hidden]
constexpr int kHidden = 2;
constexpr int kLengths = 3;  // Optional, like all that follow.
constexpr int kCell = 4;
constexpr int kExtra = 5;  // An LSTM's peepholes, or the bias within a GRU's reset gate.
// An LSTM's weights may be 8-bit integers, with one of each of these, or one for each row.
constexpr int kWeightScales = 6;
constexpr int kWeightZeros = 7;  // INT32

// The number of gates tells the three apart.
constexpr int64_t kRnn = 1;
constexpr int64_t kGru = 3;
constexpr int64_t kLstm = 4;

// Outputs: the hidden state at each time, the last one, and an LSTM's last cell state.
class Recurrence final : public KernelOp<Recurrence> {
 public:
  struct Params {
    int64_t steps, batch, hidden;
    size_t gates_offset, spare_offset, packed_offset;
    QuantizedStateProduct::Binding quantized;
  };

  explicit Recurrence(OpSpec& spec)
      : matrix_(spec.kernels().matrix),
        gates_(spec.Required<int64_t>("gates")),
        reverse_(spec.Flag("reverse")),
        has_lengths_(spec.has_input(kLengths)),
        has_extra_(spec.has_input(kExtra)),
        clip_(spec.Get("clip", std::numeric_limits<float>::infinity())) {
    if (spec.has_input(kWeightScales)) quantized_.emplace(spec.dtype(kWeights) == DType::kI8);
    for (int i = 0; i < spec.input_count(); ++i) {
      DType expected = i == kLengths || i == kWeightZeros ? DType::kI32 : DType::kF32;
      if (i == kWeights && quantized_) expected = quantized_->weight_type();
      spec.ExpectDType(i, expected);
    }
    for (const Node& node : spec.Required<std::shared_ptr<Graph>>("activations")->nodes()) {
      const auto function = ElementwiseOp::InstructionOf(node, spec);
      activations_.push_back({.function = function.function,
                              .alpha = function.meaning.alpha,
                              .beta = function.meaning.beta});
    }
  }

  absl::Status InferShapes(ShapeContext& context) const override {
    const Shape& gates = context.shape(kGates);
    const Shape& weights = context.shape(kWeights);
    if (gates.rank() != 3 || weights.rank() != 2) return Invalid("the input's rank must be 3");
    const Dim hidden = weights.dim(1);
    const Dim batch = gates.dim(1);
    const std::array<Shape, 6> expected = {Shape{gates.dim(0), batch, hidden * gates_},
                                           Shape{hidden * gates_, hidden},
                                           Shape{1, batch, hidden},
                                           Shape{batch},
                                           Shape{1, batch, hidden},
                                           Shape{hidden * (gates_ == kLstm ? 3 : 1)}};
    for (int i = 0; context.is_bound() && i < context.input_count(); ++i) {
      if (i >= kWeightScales) {
        const Dim count = context.shape(i).Count();
        if (count.Is(1) || count.Is(weights.dim(0))) continue;
        return Invalid(count.bits(), " scales or zero points do not suit weights of shape ",
                       weights);
      }
      if (context.has_input(i) && !context.shape(i).Is(expected[i])) {
        return Invalid("expected an operand of shape ", expected[i], ", got ", context.shape(i));
      }
    }
    for (int i = 0; i < context.output_count(); ++i) {
      context.output(i) = {i == 0 ? gates.dim(0) : 1, batch, hidden};
    }
    return absl::OkStatus();
  }

  std::optional<int> BatchAxis(const ShapeContext& /*context*/, int input,
                               int axis) const override {
    if (quantized_) return std::nullopt;  // All rows share one scale.
    const bool apart = input != kWeights && input != kExtra && axis == (input == kLengths ? 0 : 1);
    return apart ? std::optional(1) : std::nullopt;
  }

  absl::Status Prepare(PrepareContext& context) override {
    const Tensor* weights = context.constant(kWeights);
    if (weights == nullptr || weights->shape().rank() != 2) return absl::OkStatus();
    const int64_t hidden = weights->shape()[1];
    if (hidden == 0 || weights->shape()[0] != gates_ * hidden) return absl::OkStatus();
    const auto fill = [&](float* to) { Pack(weights->view().data, hidden, to); };
    STATOR_ASSIGN_OR_RETURN(
        packed_, PackFloats(context, kWeights, "recurrent", SmallestExactFormat(*weights),
                            PackedSize(hidden), fill));
    return absl::OkStatus();
  }

  std::string Detail() const override {
    return Cat(gates_ == kLstm  ? "LSTM"
               : gates_ == kGru ? "GRU"
                                : "RNN",
               reverse_ ? ", reverse" : "");
  }

  void Configure(BindContext& context, Params& params) const {
    const Shape& all = context.output(0);
    const double state_bytes = static_cast<double>(context.output_bytes(1));
    params = {all[0], all[1], all[2],
              context.ReserveScratch(state_bytes * static_cast<double>(gates_)),
              context.ReserveScratch(state_bytes)};
    if (quantized_) {
      params.quantized = quantized_->Configure(context, all[1], all[2], gates_ * all[2],
                                               kWeightScales, kWeightZeros);
    }
    if (!packed_.empty()) return;
    params.packed_offset =
        context.ReserveScratch(static_cast<double>(PackedSize(all[2])) * sizeof(float));
  }

  void Run(const Params& params, Frame& frame) const {
    const int64_t size = params.batch * params.hidden;
    Step step = {params,
                 packed_,
                 has_extra_ ? frame.input<float>(kExtra) : nullptr,
                 frame.output<float>(1),
                 frame.scratch<float>(params.gates_offset),
                 frame.scratch<float>(params.spare_offset)};
    if (packed_.empty()) {
      Pack(frame.input(kWeights), params.hidden, frame.scratch<float>(params.packed_offset));
      step.weights = frame.scratch<float>(params.packed_offset);
    }
    for (int64_t row = 0; has_lengths_ && row < params.batch; ++row) {
      if (const int32_t length = frame.input<int32_t>(kLengths)[row];
          length < 0 || length > params.steps) {
        return frame.Fail(Invalid("a length of ", length, " in a sequence of ", params.steps));
      }
    }
    std::copy_n(frame.input<float>(kHidden), size, step.hidden);
    if (gates_ == kLstm) std::copy_n(frame.input<float>(kCell), size, frame.output<float>(2));
    for (int64_t i = 0; i < params.steps && frame.MayContinue(); ++i) {
      const int64_t time = reverse_ ? params.steps - 1 - i : i;
      const float* given = frame.input<float>(kGates) + time * size * gates_;
      if (quantized_) {
        quantized_->Run(params.quantized, frame, step.hidden, step.weights, given, step.gates);
      } else {
        Multiply(step, given, i % 2 == 1);
      }
      for (int64_t row = 0; row < params.batch; ++row) {
        const int64_t at = row * params.hidden;
        float* result = frame.output<float>(0) + time * size + at;
        if (has_lengths_ && time >= frame.input<int32_t>(kLengths)[row]) {
          std::fill_n(result, params.hidden, 0.0F);
          continue;
        }
        if (gates_ == kRnn) AdvanceRnn(step, at);
        if (gates_ == kGru) AdvanceGru(step, at, given + at * kGru);
        if (gates_ == kLstm) AdvanceLstm(step, at, frame.output<float>(2) + at);
        std::copy_n(step.hidden + at, params.hidden, result);
      }
    }
  }

 private:
  struct Step {
    const Params& sizes;
    PackedWeights weights;
    const float* extra;
    float* hidden;
    float* gates;
    float* spare;  // As large as `hidden`.
  };

  // A GRU's last gate has a product of its own, and so a matrix of its own.
  int64_t FirstColumns(int64_t hidden) const { return (gates_ == kGru ? 2 : gates_) * hidden; }
  int64_t FirstSize(int64_t hidden) const {
    return hidden * matrix_.PackedColumns(FirstColumns(hidden));
  }
  int64_t PackedSize(int64_t hidden) const {
    if (quantized_) return quantized_->PackedFloats(hidden, gates_ * hidden);
    return FirstSize(hidden) + (gates_ == kGru ? hidden * matrix_.PackedColumns(hidden) : 0);
  }

  void Pack(const void* source, int64_t hidden, float* packed) const {
    if (quantized_) return quantized_->Pack(source, hidden, gates_ * hidden, packed);
    const auto* weights = static_cast<const float*>(source);
    matrix_.pack({weights, 1, hidden}, hidden, FirstColumns(hidden), packed);
    if (gates_ != kGru) return;
    matrix_.pack({weights + 2 * hidden * hidden, 1, hidden}, hidden, hidden,
                 packed + FirstSize(hidden));
  }

  void Activate(size_t which, float* values, int64_t count) const {
    if (std::isfinite(clip_)) {
      for (float& x : std::span(values, count)) x = std::min(std::max(x, -clip_), clip_);
    }
    activations_[which].ApplyFunction(values, count);
  }

  // Steps take the columns forwards and backwards in turn. So each starts with the weights that the
  // last one left in the cache, which would otherwise keep none of a matrix that is too large.
  void MultiplyInOrder(const kernels::Gemm& gemm, bool backwards) const {
    constexpr int64_t kGrain = kernels::kGemmColumnGrain;
    if (!backwards) return matrix_.gemm(gemm, 0, gemm.n);
    for (int64_t first = (gemm.n - 1) / kGrain * kGrain; first >= 0; first -= kGrain) {
      matrix_.gemm(gemm, first, std::min(first + kGrain, gemm.n));
    }
  }

  void Multiply(const Step& step, const float* given, bool backwards) const {
    const int64_t n = step.sizes.hidden;
    kernels::Gemm gemm = {.a = step.hidden,
                          .a_stride = n,
                          .b = step.weights,
                          .c = step.gates,
                          .c_stride = gates_ * n,
                          .m = step.sizes.batch,
                          .n = FirstColumns(n),
                          .k = n,
                          .residual = given};
    MultiplyInOrder(gemm, backwards);
    if (gates_ != kGru) return;
    // The reset gate scales the state before its product, unless there is a bias to come between.
    for (int64_t at = 0; at < step.sizes.batch * n; at += n) {
      float* gates = step.gates + at * kGru;
      Activate(0, gates, 2 * n);
      for (int64_t i = 0; !has_extra_ && i < n; ++i)
        step.spare[at + i] = gates[n + i] * step.hidden[at + i];
    }
    if (!has_extra_) gemm.a = step.spare;
    gemm.b += FirstSize(n);
    gemm.c += 2 * n;
    gemm.n = n;
    gemm.bias = step.extra;
    gemm.residual = nullptr;
    matrix_.gemm(gemm, 0, n);
  }

  // Each of these three advances the row whose state starts `at` elements in.
  void AdvanceRnn(const Step& step, int64_t at) const {
    Activate(0, step.gates + at, step.sizes.hidden);
    std::copy_n(step.gates + at, step.sizes.hidden, step.hidden + at);
  }

  void AdvanceGru(const Step& step, int64_t at, const float* given) const {
    const int64_t n = step.sizes.hidden;
    const float* update = step.gates + at * kGru;
    const float* reset = update + n;
    float* candidate = step.gates + at * kGru + 2 * n;
    for (int64_t i = 0; i < n; ++i) {
      candidate[i] = given[2 * n + i] + candidate[i] * (has_extra_ ? reset[i] : 1);
    }
    Activate(1, candidate, n);
    float* hidden = step.hidden + at;
    for (int64_t i = 0; i < n; ++i)
      hidden[i] = candidate[i] + update[i] * (hidden[i] - candidate[i]);
  }

  void AdvanceLstm(const Step& step, int64_t at, float* cell) const {
    const int64_t n = step.sizes.hidden;
    float* input = step.gates + at * kLstm;
    float* output = input + n;
    float* forget = input + 2 * n;
    float* candidate = input + 3 * n;
    const auto open = [&](float* gate) {
      for (int64_t i = 0; has_extra_ && i < n; ++i)
        gate[i] += step.extra[gate - input + i] * cell[i];
      Activate(0, gate, n);
    };
    open(input);
    open(forget);
    Activate(1, candidate, n);
    for (int64_t i = 0; i < n; ++i) cell[i] = forget[i] * cell[i] + input[i] * candidate[i];
    open(output);
    float* hidden = step.hidden + at;
    std::copy_n(cell, n, hidden);
    activations_[2].ApplyFunction(hidden, n);
    for (int64_t i = 0; i < n; ++i) hidden[i] *= output[i];
  }

  kernels::MatrixKernels matrix_;
  int64_t gates_;
  bool reverse_;
  bool has_lengths_;
  bool has_extra_;
  float clip_;
  std::vector<kernels::Activation> activations_;
  std::optional<QuantizedStateProduct> quantized_;
  PackedWeights packed_;
};

}  // namespace

std::unique_ptr<Op> MakeRecurrence(OpSpec& spec) { return Make<Recurrence>(spec); }

}  // namespace stator::ops
