lr: 0.01
model:
  depth: 4
  sizes:
  - 8
  - 16
optimizer: adam
