lr:
  desc: ''
  sort: 0
  value: 0.01
model:
  desc: ''
  sort: 1
  value:
    depth: 4
    sizes:
    - 8
    - 16
optimizer:
  desc: ''
  sort: 2
  value: adam
