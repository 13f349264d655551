# tacl-peft compare configs/compare/table-2-small.yaml -o runs/table-2-small
#
# Table 2 of Task-Adaptation Curriculum Learning, with its algorithms and sizes, on a base a fifth
# of BERT's size and with LoRA. So compare the gains over direct with the paper's, and not the scores.
tasks: &tasks [sst2@128, mrpc@128, mnli@1024, qnli@1024, qqp@1024, rte@2048]
depth: 4
test_rows: 1000
model: sentence-transformers/all-MiniLM-L6-v2
as_published: true
store: runs/store
# The paper gives none of these. A probe of 96 steps is 16 passes of the smallest pool.
probe: {steps: 96}
mcts: {simulations: 16}  # for each stage, so 64 trials where greedy makes 20
compare:
  targets: *tasks
  strategies: [mcts, greedy, random, direct]
