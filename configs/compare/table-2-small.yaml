# tacl-peft compare configs/compare/table-2-small.yaml -o runs/table-2-small
#
# Table 2 of Task-Adaptation Curriculum Learning, with its algorithms and sizes, on BERT-Tiny and
# with LoRA. So compare the gains over direct with the paper's, and not the scores.
tasks: &tasks [sst2@128, mrpc@128, mnli@1024, qnli@1024, qqp@1024, rte@2048]
depth: 4
test_rows: 1000
model: google/bert_uncased_L-2_H-128_A-2
as_published: true
store: runs/store
# So small a base needs a high rate. Of four, this had the least mean held-out loss on sick and cr.
rate: 2.0e-3
final: {rate: 2.0e-3}
# The paper gives neither of these. A probe of 64 steps is ten passes of the smallest pool.
probe: {steps: 64}
mcts: {simulations: 16}  # for each stage, so 64 trials where greedy makes 20
compare:
  targets: *tasks
  strategies: [mcts, greedy, random, direct]
