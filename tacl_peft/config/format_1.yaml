# The defaults of a config with `format: 1`, of `as_published`, and of the first release's runs.
# No value here ever changes. A new setting is added with the value that gives the old behaviour.
any mode:
  target: null
  test: null
  tasks: []
  default_group:
    [mnli, snli, qnli, rte, boolq, paws, cola, sst2, cr, subj, trec, scicite, banking77, clinc]
  unlabelled: null
  describe: null
  other: null
  local: null
  edges: null
  curriculum: []
  stages: []
  model: google-bert/bert-base-uncased
  revision: null
  auto:
    english:
      [google-bert/bert-base-uncased, sentence-transformers/all-MiniLM-L6-v2,
       sentence-transformers/all-MiniLM-L12-v2, sentence-transformers/all-mpnet-base-v2]
    multilingual: []
    large: []
    finalists: 1
  prompt: ""
  mode: lora
  seed: 0
  as_published: false
  effort: thorough
  strategy: halving
  order: name
  depth: 2
  width: 8
  budget: null
  time_limit: null
  halving:
    {rows: [1024, 4096, 16384], keep: 0.3333333333333333, finalists: 3, beam: 2, spared: [mnli],
     likeliest: 0, paired: false}
  mcts: {simulations: null, exploration: 0.5, widening: 2, rollout: 0.25}
  multitask:
    {variant: heads, sampler: null, samples: null, epochs: 6, patience: 2, temperature: 2,
     validation_rows: 1000, one_split: false}
  lora: {rank: 8, alpha: 16, layers: null}
  stage: {steps: null, class_rows: 256, names: false, max_length: null}
  probe: {name: null, screen: ridge, folds: null, steps: null, passes: 3}
  final: {steps: null, passes: 6, seeds: 3, rate: null, rates: null, calibrate: false}
  rate: 5.0e-4
  warmup: 0.1
  weight_decay: 0.01
  clip: 1
  batch_size: 16
  max_length: 128
  longest: 512
  pooling: auto
  class_weights: none
  name_weight: 0
  folds: null
  test_rows: null
  half_pairs: false
  half_leaks: false
  backend: auto
  precision: auto
  device: auto
  max_memory: null
  cohort: null
  store: null
  disk_cap: 10GB
full mode: {rate: 3.0e-5, final: {passes: 4}}
# A random head on a small pool needs longer.
full mode, as published: {probe: {passes: 8}, final: {passes: 8}}
