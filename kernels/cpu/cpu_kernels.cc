#include "kernels/cpu/cpu_kernels.h"

#include "hwy/targets.h"
#include "kernels/cpu/families.h"

namespace stator::kernels {
namespace {

std::vector<KernelSet> CollectKernelSets() {
  std::vector<KernelSet> sets;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    // Points Highway's dispatch at `target` while the function pointers are collected. Nothing
    // dispatches afterwards: the pointers lead straight to the code of one instruction set.
    hwy::GetChosenTarget().Update(target);
    KernelSet& set = sets.emplace_back();
    set.name = hwy::TargetName(target);
    AddMatrixKernels(set);
    AddAttentionKernels(set);
    AddWindowKernels(set);
    AddPatchKernels(set);
    AddWinogradKernels(set);
    AddNormKernels(set);
    AddMapKernels(set);
    AddReduceKernels(set);
    AddMovementKernels(set);
    AddDotProductKernels(set);
    AddWeightedRowKernels(set);
    set.find_cumulate = FindCumulate;
    set.find_cast = FindCast;
    set.find_arg_reduce = FindArgReduce;
  }
  hwy::GetChosenTarget().DeInit();
  return sets;
}

}  // namespace

const std::vector<KernelSet>& AllCpuKernels() {
  static const std::vector<KernelSet> sets = CollectKernelSets();
  return sets;
}

const KernelSet& BestCpuKernels() { return AllCpuKernels().front(); }

}  // namespace stator::kernels
