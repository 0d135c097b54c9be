#include <algorithm>
#include <array>

#include "runtime/ops/microsoft/factories.h"
#include "runtime/ops/ml/factories.h"
#include "runtime/ops/op_table.h"

namespace stator {
namespace ops {
namespace {

constexpr int kMany = OpEntry::kMany;

// Type, least and most inputs, factory, lowering, most outputs.
constexpr auto kExtensions = std::to_array<OpEntry>({
    {"ai.onnx.ml::ArrayFeatureExtractor", 2, 2, nullptr, ml::LowerArrayFeatureExtractor},
    {"ai.onnx.ml::Binarizer", 1, 1, nullptr, ml::LowerBinarizer},
    {"ai.onnx.ml::CategoryMapper", 1, 1, nullptr, ml::LowerCategoryMapper},
    {"ai.onnx.ml::FeatureVectorizer", 1, kMany, nullptr, ml::LowerFeatureVectorizer},
    {"ai.onnx.ml::Imputer", 1, 1, nullptr, ml::LowerImputer},
    {"ai.onnx.ml::LabelEncoder", 1, 1, nullptr, ml::LowerLabelEncoder},
    {"ai.onnx.ml::LinearClassifier", 1, 1, nullptr, ml::LowerLinearClassifier, 2},
    {"ai.onnx.ml::LinearRegressor", 1, 1, nullptr, ml::LowerLinearRegressor},
    {"ai.onnx.ml::Normalizer", 1, 1, nullptr, ml::LowerNormalizer},
    {"ai.onnx.ml::OneHotEncoder", 1, 1, nullptr, ml::LowerOneHotEncoder},
    {"ai.onnx.ml::SVMClassifier", 1, 1, nullptr, ml::LowerSvmClassifier, 2},
    {"ai.onnx.ml::SVMRegressor", 1, 1, nullptr, ml::LowerSvmRegressor},
    {"ai.onnx.ml::Scaler", 1, 1, nullptr, ml::LowerScaler},
    {"ai.onnx.ml::TreeEnsemble", 1, 1, nullptr, ml::LowerTreeEnsemble},
    {"ai.onnx.ml::TreeEnsembleClassifier", 1, 1, nullptr, ml::LowerTreeClassifier, 2},
    {"ai.onnx.ml::TreeEnsembleRegressor", 1, 1, nullptr, ml::LowerTreeRegressor},
    {"ai.onnx.ml::ZipMap", 1, 1, nullptr, ml::LowerZipMap},
    {"com.microsoft::Attention", 2, 7, nullptr, microsoft::LowerAttention},
    {"com.microsoft::BiasGelu", 2, 2, nullptr, microsoft::LowerGelu},
    {"com.microsoft::CDist", 2, 2, nullptr, microsoft::LowerCDist},
    {"com.microsoft::DequantizeLinear", 2, 3, nullptr, microsoft::LowerToDefaultDomain},
    {"com.microsoft::DynamicQuantizeMatMul", 3, 5, nullptr, microsoft::LowerDynamicQuantizeMatMul},
    {"com.microsoft::EmbedLayerNormalization", 1, 9, nullptr, microsoft::LowerEmbedLayerNorm, 3},
    {"com.microsoft::FastGelu", 1, 2, nullptr, microsoft::LowerFastGelu},
    {"com.microsoft::FusedConv", 2, 4, nullptr, microsoft::LowerFusedConv},
    {"com.microsoft::FusedGemm", 2, 3, nullptr, microsoft::LowerFusedGemm},
    {"com.microsoft::FusedMatMul", 2, 2, nullptr, microsoft::LowerFusedMatMul},
    {"com.microsoft::Gelu", 1, 1, nullptr, microsoft::LowerGelu},
    {"com.microsoft::MatMulIntegerToFloat", 4, 7, nullptr, microsoft::LowerMatMulIntegerToFloat},
    {"com.microsoft::MultiHeadAttention", 1, 10, nullptr, microsoft::LowerMultiHeadAttention},
    {"com.microsoft::QAttention", 5, 9, nullptr, microsoft::LowerQAttention},
    {"com.microsoft::QEmbedLayerNormalization", 1, 18, nullptr, microsoft::LowerQEmbedLayerNorm, 2},
    {"com.microsoft::QGemm", 6, 9, nullptr, microsoft::LowerQGemm},
    {"com.microsoft::QLinearAdd", 2, 8, nullptr, microsoft::LowerQLinearBinary},
    {"com.microsoft::QLinearAveragePool", 2, 5, nullptr, microsoft::LowerQLinearPool},
    {"com.microsoft::QLinearConcat", 5, kMany, nullptr, microsoft::LowerQLinearConcat},
    {"com.microsoft::QLinearGlobalAveragePool", 2, 5, nullptr, microsoft::LowerQLinearPool},
    {"com.microsoft::QLinearLeakyRelu", 2, 5, nullptr, microsoft::LowerQLinearUnary},
    {"com.microsoft::QLinearMul", 2, 8, nullptr, microsoft::LowerQLinearBinary},
    {"com.microsoft::QLinearSigmoid", 2, 5, nullptr, microsoft::LowerQLinearUnary},
    {"com.microsoft::QLinearSoftmax", 2, 5, nullptr, microsoft::LowerQLinearSoftmax},
    {"com.microsoft::QLinearWhere", 9, 9, nullptr, microsoft::LowerQLinearWhere},
    {"com.microsoft::QuantizeLinear", 2, 3, nullptr, microsoft::LowerToDefaultDomain},
    {"com.microsoft::QuickGelu", 1, 1, nullptr, microsoft::LowerQuickGelu},
    {"com.microsoft::SkipLayerNormalization", 3, 5, nullptr, microsoft::LowerSkipLayerNorm, 4},
    {"com.microsoft::SkipSimplifiedLayerNormalization", 3, 4, nullptr, microsoft::LowerSkipRmsNorm,
     4},
    {"stator.CouplePairs", 1, 1, ml::MakeCouplePairs},
    {"stator.Forest", 5, 5, ml::MakeForest},
    {"stator.Lookup", 1, 1, ml::MakeLookup},
    {"stator.OneVsOne", 3, 3, ml::MakeOneVsOne, nullptr, 2},
    {"stator.SquaredDistances", 2, 2, ml::MakeSquaredDistances},
});
static_assert(std::ranges::is_sorted(kExtensions, {}, &OpEntry::type));

}  // namespace
}  // namespace ops

std::span<const OpEntry> ExtensionOpTable() { return ops::kExtensions; }

}  // namespace stator
