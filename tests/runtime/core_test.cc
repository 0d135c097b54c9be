#include "gmock/gmock.h"
#include "runtime/core/broadcast.h"
#include "runtime/core/problems.h"
#include "runtime/core/sequence.h"
#include "runtime/core/strings.h"
#include "tests/support/matchers.h"

namespace stator::testing {
namespace {

TEST(DimTest, ProductsOfSymbolsCancel) {
  const Dim batch = Dim::Symbol(1);
  const Dim length = Dim::Symbol(2);
  EXPECT_TRUE((batch * 12 * length).Is(length * 3 * batch * 4));
  EXPECT_TRUE((batch * length * 384).DividedBy(length * 32 * batch).Is(12));
  EXPECT_TRUE((batch * 6).DividedBy(3).Is(batch * 2));
  EXPECT_TRUE((batch * 0).Is(0));
}

TEST(DimTest, WhatCannotBeProvedIsUnknown) {
  const Dim batch = Dim::Symbol(1);
  for (const Dim dim : {batch + 1, batch.DividedBy(2), batch.DividedBy(Dim::Symbol(2)), batch * -1,
                        batch * batch * batch * batch, Dim(7).DividedBy(0), Dim(INT64_MAX) + 1,
                        Dim(int64_t{1} << 40) * (int64_t{1} << 40)}) {
    EXPECT_TRUE(dim.is_unknown());
    EXPECT_FALSE(dim.Is(dim));
  }
  EXPECT_FALSE(batch.Contradicts(3));
}

TEST(DimTest, TheEndsThatSlicesUseAreNumbers) {
  for (const int64_t end : {INT64_MAX, -INT64_MAX, INT64_MIN, int64_t{INT32_MIN}, int64_t{-1}}) {
    EXPECT_TRUE(Dim(end).is_number());
  }
}

TEST(ShapeTest, DimensionsFromOutsideAreChecked) {
  using Dims = std::vector<int64_t>;
  EXPECT_TRUE(Fails(Shape::Checked(Dims{2, -1}), kInvalid, {"negative"}));
  EXPECT_TRUE(Fails(Shape::Checked(Dims(9, 1)), kInvalid, {"rank 9"}));
  // Even with no elements, the strides would overflow.
  EXPECT_TRUE(Fails(Shape::Checked(Dims{0, INT64_MAX / 2, 4}), kInvalid, {"overflows"}));
  EXPECT_EQ(Shape::Checked(Dims{3, 0})->elements(), 0);
}

TEST(ShapeTest, OnlyAValidShapeHasANumberOfElements) {
  constexpr int64_t kLong = int64_t{1} << 24;
  EXPECT_EQ(Shape().ValidElements(), 1);
  EXPECT_EQ(Shape({kLong, kLong}).ValidElements(), kMaxElements);
  EXPECT_EQ(Shape({kLong, 0, kLong}).ValidElements(), 0);
  for (const Shape& shape :
       {Shape::UnknownRank(), Shape{0, -1}, Shape{-2, -2}, Shape{0, Dim::Unknown()},
        Shape{kLong, kLong, 2}, Shape{0, kLong, kLong, 2}, Shape{kLong, kLong, kLong, 0}}) {
    EXPECT_EQ(shape.ValidElements(), -1) << ToString(shape);
  }
  EXPECT_TRUE(Shape({kLong, kLong, kLong}).Count().is_unknown());
  EXPECT_TRUE(Shape({2, Dim::Symbol(1), 3}).Count().Is(Dim::Symbol(1) * 6));
}

TEST(BroadcastTest, ALayoutReadsWhatTheIndicesSay) {
  const Shape to = {2, 3, 1, 4};
  for (const Shape& from :
       {Shape{}, Shape{4}, Shape{3, 1, 1}, Shape{3, 1, 4}, Shape{2, 1, 1, 4}, to}) {
    kernels::StridedLayout layout;
    BroadcastLayout(from, to, layout);
    for (int64_t i = 0; i < to.elements(); ++i) {
      const std::array<int64_t, 4> index = {i / 12, i / 4 % 3, 0, i % 4};
      int64_t offset = 0;
      for (int axis = 0; axis < from.rank(); ++axis) {
        offset = offset * from[axis] + index[4 - from.rank() + axis] % from[axis];
      }
      EXPECT_EQ(layout.Offset(i), offset) << ToString(from) << " at " << i;
    }
  }
}

TEST(BroadcastTest, ASymbolMayStandForOne) {
  const Dim a = Dim::Symbol(1);
  Shape shape = {a, a, a, 1};
  ASSERT_TRUE(BroadcastWith({a, Dim::Symbol(2), 5, a}, shape).ok());
  EXPECT_TRUE(shape.dim(0).Is(a));
  EXPECT_TRUE(shape.dim(1).is_unknown());
  EXPECT_TRUE(shape.dim(2).Is(5));
  EXPECT_TRUE(shape.dim(3).Is(a));
  EXPECT_FALSE(BroadcastWith({4, 1}, shape).ok());
}

TEST(BlockTest, StringsInASequenceSurviveAMove) {
  const std::vector<std::string> words = {"", std::string("a\0b", 3), "last"};
  const Tensor strings(DType::kString, {3}, PackStrings(words));
  const Tensor byte = Tensor::Of<uint8_t>(DType::kU8, {}, {7});
  std::vector<char> block(SequenceWriter::SizeOf(byte.view()) +
                          SequenceWriter::SizeOf(strings.view()));
  SequenceWriter writer(block.data(), 2);
  writer.Append(byte.view());
  writer.Append(strings.view());
  const std::vector<char> moved = block;
  block.assign(block.size(), 0);
  const StringsView view(SequenceElement({.data = moved.data()}, 1));
  ASSERT_EQ(view.size(), 3);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(view[i], words[i]);
}

TEST(ProblemsTest, PlacesWithOneCauseShareALine) {
  Problems problems;
  problems.Add("node 'a'", "too wide");
  problems.Add("node 'b'", "too deep");
  problems.Add("node 'c'", "too wide");
  EXPECT_EQ(problems.ToStatus().message(),
            "2 problems:\n  - node 'a' and 1 more: too wide\n  - node 'b': too deep");
}

}  // namespace
}  // namespace stator::testing
