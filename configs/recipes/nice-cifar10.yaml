# NICE on CIFAR-10: ZCA, then additive couplings with small convolutional conditioners.
data:
  dataset: cifar10
  batch_size: 64
model:
  name: nice
  whitening: [zca]
  conditioner: conv
  mask: checkerboard
  width: 32
  scale_rate: 1
optim:
  lr: 1.0e-2
  weight_decay: 0
  warmup: 0.05
trainer:
  max_epochs: 3
