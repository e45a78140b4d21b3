"""Made-up logs, each with its format and every curve that it holds."""

TWO_EPOCHS = [(1, 1), (2, 2)]

FRAMEWORKS = {
    "Darknet": (
        "darknet",
        "".join(
            f"Region {layer} Avg (IOU: 0.{n}{layer}), class_loss = 0.{layer}\n"
            + f" {n}: {n}.5, {n}.25 avg loss, 0.5 rate, 2.0 seconds, {n}0 images, 9.{n} hours left\n" * (layer == 94)
            for n in (1, 2)
            for layer in (82, 94)
        ),
        {
            "loss": [(1, 1.5), (2, 2.5)],
            "avg loss": [(1, 1.25), (2, 2.25)],
            "rate": [(1, 0.5), (2, 0.5)],
            "seconds": [(1, 2), (2, 2)],
        },
    ),
    "YOLOv5 of 2021": (
        "ultralytics_console",
        "   Epoch  gpu_mem    box    obj    cls  labels  img_size\n"
        "     0/9    5.05G    0.5   0.25      0       3       640: 100%|###| 9/9 [00:09<00:00,  1.00s/it]\n"
        "   Class   Images Labels      P      R  mAP@.5 mAP@.5:.95: 100%|###| 2/2 [00:02<00:00,  1.00s/it]\n"
        "     all       20     40    0.5   0.75    0.25     0.125\n",
        {
            "train/box_loss": [(0, 0.5)],
            "train/obj_loss": [(0, 0.25)],
            "train/cls_loss": [(0, 0)],
            "metrics/precision": [(0, 0.5)],
            "metrics/recall": [(0, 0.75)],
            "metrics/mAP_0.5": [(0, 0.25)],
            "metrics/mAP_0.5:0.95": [(0, 0.125)],
            "epoch": [(0, 0)],
        },
    ),
    "Ultralytics with its own bar": (
        "ultralytics_console",
        "   Epoch  GPU_mem  box_loss  Instances  Size\n"
        "\r     1/1     8.1G      0.75         49   640: 0% ──── 0/2  1.2s"
        "\r     1/1     8.3G       0.5         52   640: 100% ━━━━ 2/2 1.5s/it 3.0s\n",
        {"train/box_loss": [(1, 0.5)], "epoch": [(1, 1)]},
    ),
    "Megatron-LM, several validation sets": (
        "megatron",
        " iteration 5/ 9 | elapsed time per iteration (s): 2.5 | flops: 50.5TFLOPS |\n"
        "valid_ar loss at iteration 5 | lm loss value: 0.5 |\nvalid_ca loss at iteration 5 | lm loss value: 0.75 |\n",
        {
            "elapsed time per iteration (s)": [(5, 2.5)],
            "flops": [(5, 50.5)],
            "valid_ar/lm loss value": [(5, 0.5)],
            "valid_ca/lm loss value": [(5, 0.75)],
        },
    ),
    "Trainer, with no bar and its result printed": (
        "hf_console",
        "{'loss': 0.5, 'epoch': 0.5}\n{'eval_loss': 0.75, 'epoch': 1.0}\n{'eval_loss': 0.25, 'epoch': 2.0}\n"
        "TrainOutput(global_step=9, training_loss=0.5, metrics={'train_runtime': 3.5, 'epoch': 2.0})\n",
        {"loss": [(1, 0.5)], "eval_loss": [(1, 0.75), (2, 0.25)], "epoch": [(1, 0.5), (1, 1), (2, 2)]},
    ),
    "MMEngine, only a test": (
        "mmengine_log",
        "Epoch(test) [1/2]    eta: 0:00:04  time: 4.5  data_time: 3.5  memory: 341\n"
        "Epoch(test) [2/2]    coco/bbox_mAP: 0.75  data_time: 3.0\n",
        {"test/coco/bbox_mAP": [(1, 0.75)], "test/data_time": [(1, 3)]},
    ),
    "keras 2": (
        "keras_console",
        "Epoch 1/2\n"
        "\r 3/9 [==>......] - ETA: 4s - loss: 2.2000 - acc: 0.1000\b\b\b\b\b"
        "\r9/9 [=========] - 6s 22ms/step - loss: 2.0000 - acc: 0.2000 - val_loss: 2.1000\n"
        "Epoch 00001: val_loss improved from inf to 2.10000, saving model to best.h5\n"
        "Epoch 2/2\n"
        " 3/9 [==>......] - ETA: 1:04 - loss: 1.9000 - acc: 0.3000\n"
        "9/9 - 5s - loss: 1.5000 - acc: 0.4000 - val_loss: 1.7000 - 5s/epoch - 9ms/step\n"
        "2/2 [=========] - 0s 3ms/step - loss: 1.8000 - acc: 0.3500\n",
        {
            "loss": [(1, 2), (2, 1.5)],
            "acc": [(1, 0.2), (2, 0.4)],
            "val_loss": [(1, 2.1), (2, 1.7)],
            "evaluate/loss": [(2, 1.8)],
            "evaluate/acc": [(2, 0.35)],
            "epoch": TWO_EPOCHS,
        },
    ),
    "keras 3, without its first heading": (
        "keras_console",
        "\x1b[1m  1/400\x1b[0m \x1b[37m━━━━\x1b[0m \x1b[1m1:02\x1b[0m 2s/step - loss: 2.3000\n"
        "400/400 ━━━━ 0s 16ms/step - loss: 2.1000\n"
        "400/400 ━━━━ 7s 19ms/step - loss: 2.0000 - val_loss: 2.2000\n"
        "Epoch 2/2\n"
        "[1m400/400[0m [32m━━━━[0m[37m[0m [1m8s[0m 20ms/step - loss: 1.0000 - val_loss: 1.2000\n",
        {"loss": [(1, 2), (2, 1)], "val_loss": [(1, 2.2), (2, 1.2)], "epoch": TWO_EPOCHS},
    ),
    "keras 3 with short epochs": (
        "keras_console",
        "Epoch 1/2\n      2/Unknown 0s 5ms/step - loss: 2.5000\n9/9 ━━━━ 0s 5ms/step - loss: 2.1000\n"
        "Epoch 1: val_loss improved from inf to 2.20000, saving model to best.keras\n"
        "9/9 ━━━━ 0s 9ms/step - loss: 2.0000 - val_loss: 2.2000\n"
        "Epoch 2/2\n9/9 ━━━━ 0s 5ms/step - loss: 1.0000\n",
        {"loss": [(1, 2), (2, 1)], "val_loss": [(1, 2.2)], "epoch": TWO_EPOCHS},
    ),
    "megatron": (
        "megatron",
        "  loss_scale ............... 12.0\n"
        "3: [Rank 3] (after 10 iterations) memory (MB) | allocated: 120.5 | reserved: 230.0\n"
        "3:  iteration   10/ 100 | consumed samples: 40 | elapsed time per iteration (ms): 200.0 | loss scale: -1.0 |"
        " number of nan iterations:   0 |\n"
        "time (ms) | forward-compute: 30.62 | optimizer: 9.69\n"
        "3:  iteration   20/ 100 | consumed samples: 80 | elapsed time per iteration (ms): 100.0 | lm loss: 1.2E+01 |\n"
        " validation loss at iteration 20 | lm loss value: 8.0E+00 | \n"
        " validation loss at the end of training for test data | lm loss value: 9.0E+00 | \n",
        {
            "elapsed time per iteration (ms)": [(10, 200), (20, 100)],
            "number of nan iterations": [(10, 0)],
            "lm loss": [(20, 12)],
            "validation/lm loss value": [(20, 8)],
            "test/lm loss value": [(20, 9)],
        },
    ),
    "torchtitan with pipeline parallelism": (
        "torchtitan",
        "".join(
            f"[rank{rank}]:[titan] 2025-05-28 21:13:3{step},500 - root - INFO - \x1b[31mstep: {step:2}  "
            f"\x1b[32mloss: {loss:7.4f}  memory: 3.{rank}0GiB(4.63%)  tps: 4,{rank}00  mfu: N/A\x1b[39m\n"
            for step, rank, loss in [(1, 0, -1), (1, 7, 8), (2, 0, -1), (2, 7, 7)]
        )
        + "[rank7]:[titan] 2025-05-28 21:13:39,000 - root - INFO - validate step:  2  loss:  7.5000\n",
        {"loss": [(1, 8), (2, 7)], "memory": [(1, 3), (2, 3)], "tps": [(1, 4000), (2, 4000)], "val/loss": [(2, 7.5)]},
    ),
    "nanoGPT": (
        "nanogpt",
        "eval_iters = 200\nlearning_rate = 0.001 # can go higher\n"
        "step 0: train loss 4.4501, val loss 4.4402\n"
        "iter 0: loss 4.4512, time 2000.00ms, mfu -100.00%\n"
        "iter 10: loss 3.0000, time 100.00ms, mfu 5.25%\n",
        {
            "train loss": [(0, 4.4501)],
            "val loss": [(0, 4.4402)],
            "loss": [(0, 4.4512), (10, 3)],
            "time": [(0, 2000), (10, 100)],
            "mfu": [(10, 5.25)],
        },
    ),
    "llm.c": (
        "llm_c",
        "| val_loss_every        | 250        |\nval loss 11.008742\n"
        "step    1/19 | loss 11.010252 (+nanz)| norm 15.1374 (-0.39z)| 400.47 ms | 29.2% bf16 MFU | 1134 tok/s\n"
        "val loss 9.500000\nevaluating HellaSwag: 0/79\rHellaSwag: 25/100 = 0.250000\n"
        "step    2/19 | loss 10.000000 (+1.10z)| norm 14.slurmstepd: error: CANCELLED AT 2024-10-10T18:59:58\n",
        {
            "val loss": [(0, 11.008742), (1, 9.5)],
            "loss": [(1, 11.010252), (2, 10)],
            "norm": [(1, 15.1374)],
            "time": [(1, 400.47)],
            "mfu": [(1, 29.2)],
            "tok/s": [(1, 1134)],
            "HellaSwag": [(1, 0.25)],
        },
    ),
    "llm.c's main.log": (
        "llm_c",
        "s:0 tel:11.0100\ns:0 trl:11.0200 lr:0.000001\ns:1 eval:0.2500\n",
        {"val_loss": [(0, 11.01)], "train_loss": [(0, 11.02)], "lr": [(0, 1e-6)], "eval/accuracy": [(1, 0.25)]},
    ),
    "build-nanogpt": (
        "build_nanogpt",
        "0 val 10.9512\n0 hella 0.2473\n0 train 10.955029\n1 train 10.902597\n",
        {"val_loss": [(0, 10.9512)], "eval/hellaswag": [(0, 0.2473)], "train_loss": [(0, 10.955029), (1, 10.902597)]},
    ),
    "modded-nanogpt, after its own source": (
        "modded_nanogpt",
        "import torch\nepoch = 0\nval_loss = 0.0\n# step 100: val loss 3.28\n"
        'print0(f"step:{step}/{train_steps} val_loss:{val_loss:.4f} train_time:{ms:.0f}ms")\n'
        "step:0/50 val_loss:10.8258 train_time:0ms step_avg:nanms\n"
        "step:25/50 val_loss:4.4041 train_time:16.5s step_avg:143.82ms\n",
        {"val_loss": [(0, 10.8258), (25, 4.4041)], "step_avg": [(25, 143.82)]},
    ),
    "fairseq": (
        "fairseq",
        "2024-04-30 15:20:56 | INFO | train_inner | epoch 002:  10 / 90 loss=12.5, num_updates=100, train_wall=7\n"
        "2024-04-30 15:21:00 | INFO | valid | epoch 002 | valid on 'valid' subset | loss 11.5 | num_updates 180\n"
        "2024-04-30 15:21:01 | INFO | fairseq.checkpoint_utils | saved (epoch 2 @ 180 updates, score 11.5)\n"
        "2024-04-30 15:21:02 | INFO | train | epoch 002 | loss 12 | num_updates 180\n",
        {"loss": [(100, 12.5)], "valid/loss": [(180, 11.5)], "train/loss": [(180, 12)], "epoch": [(100, 2), (180, 2)]},
    ),
    "fairseq's JSON": (
        "fairseq",
        '[2022-06-06 09:18:44,886][train_inner][INFO] - {"epoch": 1, "update": 0.5, "loss": "9", "num_updates": "20"}\n'
        '[2022-06-06 09:20:28,960][valid][INFO] - {"epoch": 1, "valid_loss": "8", "valid_num_updates": "40"}\n',
        {"loss": [(20, 9)], "valid_loss": [(40, 8)], "epoch": [(20, 1), (40, 1)]},
    ),
    "verl": (
        "verl_console",
        "\x1b[36m(main_task pid=648)\x1b[0m Step 1: the total cost = 5.50\n"
        "\x1b[36m(main_task pid=648)\x1b[0m step:0 - val-core/gsm8k/reward/mean@1:np.float64(0.5)\n"
        "\x1b[36m(main_task pid=648)\x1b[0m step:1 - actor/lr(1e-4):0.010 - actor/pg_loss:-0.025 - best@2/std:3\n",
        {
            "val-core/gsm8k/reward/mean@1": [(0, 0.5)],
            "actor/lr(1e-4)": [(1, 0.01)],
            "actor/pg_loss": [(1, -0.025)],
            "best@2/std": [(1, 3)],
        },
    ),
    "MMEngine": (
        "mmengine_log",
        "    loss=dict(type='L1Loss', loss_weight=1.0),\n"
        "2023/06/05 20:10:13 - mmengine - INFO - Epoch(train)   [1][4/6]  lr: 4.0e-08  eta: 1 day, 4:59:11  "
        "data_time: 0.25  loss: 0.5\n"
        "2023/06/05 20:10:14 - mmengine - INFO - Epoch(val)  [1][2/2]    eta: 0:00:00  time: 2.4\n"
        "2023/06/05 20:10:15 - mmengine - INFO - Epoch(val) [1][2/2]    coco/AP .5: 0.25  coco/AP (L): 0.75\n"
        "2023/06/05 20:10:16 - mmengine - INFO - Epoch(train)   [2][4/6]  lr: 5.0e-08  eta: 4:59:11  loss: 0.4\n",
        {
            "lr": [(4, 4e-8), (10, 5e-8)],
            "data_time": [(4, 0.25)],
            "loss": [(4, 0.5), (10, 0.4)],
            "val/coco/AP .5": [(4, 0.25)],
            "val/coco/AP (L)": [(4, 0.75)],
            "epoch": [(4, 1), (10, 2)],
        },
    ),
    "MMCV by iteration": (
        "mmcv_log",
        "2021-01-11 18:57:22,415 - mmseg - INFO - Iter [50/400]\tlr: 9.9e-03, eta: 8:53:15, data_time: 0.5, "
        "decode.loss_seg: 0.36\n"
        "2021-01-11 18:58:22,415 - mmseg - INFO - Iter(val) [500]\tmIoU: 0.3, bbox_mAP_copypaste: 0.1 0.2 0.3\n",
        {"lr": [(50, 0.0099)], "data_time": [(50, 0.5)], "decode.loss_seg": [(50, 0.36)], "val/mIoU": [(50, 0.3)]},
    ),
    "ms-swift": (
        "hf_console",
        "{'loss': 1.5, 'epoch': 0.0, 'global_step/max_steps': '10/58', 'percentage': '17.24%', "
        "'elapsed_time': '1m 52s', 'remaining_time': '7d 13h 27m 43s', 'memory(GiB)': 29.5}\n",
        {"loss": [(10, 1.5)], "memory(GiB)": [(10, 29.5)], "epoch": [(10, 0)]},
    ),
    "stable-baselines3": (
        "sb3_console",
        "".join(
            f"------------\n| rollout/ |  |\n|    ep_rew_mean | -{n}.5e+03 |\n| time/ |  |\n|    iterations | {n} |\n"
            f"|    total_timesteps | {n}00 |\n------------\nEval num_timesteps={n}00, episode_reward=1.50 +/- 0.00\n"
            for n in (1, 2)
        ),
        {"rollout/ep_rew_mean": [(100, -1500), (200, -2500)]},
    ),
    "Ultralytics": (
        "ultralytics_console",
        "".join(
            "      Epoch    GPU_mem   box_loss  Instances       Size\n"
            f"\r        {n}/2      2.41G      9.999         41        640:  50%|█ | 1/2 [00:01<00:01,  1.5it/s]"
            f"\r        {n}/2      2.41G      1.{n}25         12        640: 100%|██| 2/2 [00:02<00:00,  1.5it/s]\n"
            "     Class     Images  Instances      Box(P          R      mAP50  mAP50-95): 100%|█| 1/1 [00:00<00:00,"
            f"  3.1it/s]\n       all        128        929      0.{n}1      0.{n}2      0.{n}3      0.{n}4\n"
            for n in (1, 2)
        )
        + "Validating best.pt...\n  all  128  929  0.5  0.5  0.5  0.5\n  person  61  254  0.7  0.6  0.7  0.5\n",
        {
            "train/box_loss": [(1, 1.125), (2, 1.225)],
            "metrics/precision(B)": [(1, 0.11), (2, 0.21)],
            "metrics/recall(B)": [(1, 0.12), (2, 0.22)],
            "metrics/mAP50(B)": [(1, 0.13), (2, 0.23)],
            "metrics/mAP50-95(B)": [(1, 0.14), (2, 0.24)],
            **{f"best/metrics/{name}(B)": [(2, 0.5)] for name in ("precision", "recall", "mAP50", "mAP50-95")},
            "epoch": TWO_EPOCHS,
        },
    ),
    "DLLogger among other output": (
        "dllogger",
        'starting\nDLLL {"timestamp": "1700000000.5", "type": "LOG", "step": [0, 1], "data": {"loss": 0.5}}\n'
        'DLLL {"timestamp": "1700000001.5", "type": "LOG", "step": [0], "data": {"val_loss": 0.75}}\n',
        {"loss": [(1, 0.5)], "val_loss": [(1, 0.75)], "epoch": [(1, 0)]},
    ),
    "torchtune on the console": (
        "torchtune",
        "INFO:torchtune.utils._logging:Model is initialized.\nStep 1 | loss:0.5 lr:2e-05 grad_norm:tensor(3.) \n",
        {"loss": [(1, 0.5)], "lr": [(1, 2e-5)], "grad_norm": [(1, 3)]},
    ),
}

THREE_EPOCHS = [(1, 1), (2, 2), (3, 3)]
FALLING = [(1, 0.75), (2, 0.5), (3, 0.25)]

HOME_MADE = {
    "a table with its best values in colour": (
        "  epoch    loss    acc\n" + "".join(f"      {n}    \x1b[36m{loss}\x1b[0m    {loss}\n" for n, loss in FALLING),
        {"loss": FALLING, "acc": FALLING, "epoch": THREE_EPOCHS},
    ),
    "LightGBM": ("".join(f"[{n}]\tvalid_0's l2: {loss}\n" for n, loss in FALLING), {"valid_0's l2": FALLING}),
    "CatBoost": (
        "".join(f"{n}:\tlearn: {loss}\tremaining: {n}.1s\n" for n, loss in FALLING),
        {"learn": FALLING},
    ),
    "a sentence": (
        "".join(f"Average loss for epoch {n} was {loss}.\n" for n, loss in FALLING),
        {"Average loss": FALLING, "epoch": THREE_EPOCHS},
    ),
    "a mark on some records": (
        "".join(f"{'[NEW BEST] ' * (n != 2)}Epoch {n}: loss={loss}\n" for n, loss in FALLING),
        {"loss": FALLING, "epoch": THREE_EPOCHS},
    ),
    "an old value before an arrow": (
        "".join(f"step {n} loss {loss}\nppl: {n}.5 --> {n}.25\n" for n, loss in FALLING),
        {"loss": FALLING},
    ),
    "shapes of tensors": (
        "".join(f"step {n} loss: {loss} input: ({n}, 224, 3)\n" for n, loss in FALLING),
        {"loss": FALLING},
    ),
    "a value with no name after the epoch": (
        "".join(f"Epoch {n}: {loss}\n" for n, loss in FALLING),
        {"log": FALLING, "epoch": THREE_EPOCHS},
    ),
    "a value with no name after a bar": (
        "Training\n" + "".join(f"\r 50%|#  | {n}/3 [00:0{n}<00:01,  1.20it/s]{loss}\n" for n, loss in FALLING),
        {"log": FALLING},
    ),
    "a tensor with no name": (
        "".join(f"{n} tensor({loss}, grad_fn=<NllLossBackward0>)\n" for n, loss in FALLING),
        {"loss": FALLING},
    ),
    "no separators": (
        "Epoch 1 Train Loss: 1.5 Acc: 50% Val Loss: 1.25 Acc: 40% LR: 1e-3\n",
        {
            "Train Loss": [(1, 1.5)],
            "Acc": [(1, 50)],
            "Val Loss": [(1, 1.25)],
            "Val Acc": [(1, 40)],
            "LR": [(1, 0.001)],
            "epoch": [(1, 1)],
        },
    ),
    "phases inside a line": (
        "Epoch #1 | Train: loss=0.5 top-1=0.25 | Val: loss=0.75 kappa=0.125 | lr=0.5 | 12.3s * best\n",
        {
            "loss": [(1, 0.5)],
            "top-1": [(1, 0.25)],
            "val/loss": [(1, 0.75)],
            "val/kappa": [(1, 0.125)],
            "lr": [(1, 0.5)],
            "epoch": [(1, 1)],
        },
    ),
    "phases as tags": (
        "[Epoch 1] [train] loss 0.5\n[Epoch 1] [valid] loss 0.75\n",
        {"loss": [(1, 0.5)], "valid/loss": [(1, 0.75)], "epoch": [(1, 1)]},
    ),
    "two phases under one name": (
        "Epoch 1: loss (train/val) = 0.5/0.75\n",
        {"train loss": [(1, 0.5)], "val loss": [(1, 0.75)], "epoch": [(1, 1)]},
    ),
    "headings and blocks": (
        "epoch: 15\n"
        + "".join(
            f"=== Epoch {epoch}/2 ===\nTraining:\n  loss: 0.{epoch}1\n  Sensitivity: 0.{epoch}2\n"
            f"Validation:\n  loss: 0.{epoch}3\nSaved best model (val_loss=0.{epoch}3)\n"
            for epoch in (1, 2)
        ),
        {
            "loss": [(1, 0.11), (2, 0.21)],
            "Sensitivity": [(1, 0.12), (2, 0.22)],
            "val/loss": [(1, 0.13), (2, 0.23)],
            "epoch": TWO_EPOCHS,
        },
    ),
    "batches that start again, and an epoch's mean": (
        "".join(
            f"Epoch: {epoch}, Batch: 0, Loss: 0.{epoch}1\nEpoch: {epoch}, Batch: 10, Loss: 0.{epoch}2\n"
            f"Epoch {epoch} - Loss: 0.{epoch}3\nValidation Loss: 0.{epoch}4\n"
            for epoch in (1, 2)
        ),
        {
            "Loss": [(0, 0.11), (10, 0.12), (20, 0.21), (30, 0.22)],
            "Loss_epoch": [(10, 0.13), (30, 0.23)],
            "Validation Loss": [(10, 0.14), (30, 0.24)],
            "epoch": [(0, 1), (10, 1), (20, 2), (30, 2)],
        },
    ),
    "batches with no epoch": (
        "train batch 1/2 loss:[ 0.5]\ntrain batch 2/2 loss:[ 0.4]\nval batch 1/3 loss:[ 0.9]\n"
        "train batch 1/2 loss:[ 0.3]\n",
        {"loss": [(1, 0.5), (2, 0.4), (3, 0.3)]},
    ),
    "running averages and a validation with its own counter": (
        "Epoch: [0][ 10/50]\teta: 0:12:00\tTime 0.5 ( 0.4)\tLoss 6.5e+00 (6.9e+00)\tAcc@1 1.00 ( 0.10)\n"
        "Test: [ 0/9]\tTime 0.3 ( 0.4)\tLoss 1.9 (2.9)\tAcc@1 1.0 ( 0.1)\n * Acc@1 60.75 Acc@5 89.00\n",
        {
            "Time": [(10, 0.5)],
            "Loss": [(10, 6.5)],
            "Acc@1": [(10, 1)],
            "test/Acc@1": [(10, 60.75)],
            "test/Acc@5": [(10, 89)],
            "epoch": [(10, 0)],
        },
    ),
    "a share of correct answers": (
        "Train Epoch: 1 [640/6000 (10%)]\tLoss: 0.5\nTest set: Average loss: 0.25, Accuracy: 961/1000 (96%)\n",
        {"Loss": [(640, 0.5)], "test/Average loss": [(640, 0.25)], "test/Accuracy": [(640, 96)], "epoch": [(640, 1)]},
    ),
    "counters with no name": (
        "[1,  2000] loss: 2.5\n[1,  4000] loss: 2.25\n[2,  2000] loss: 2.0\n",
        {"loss": [(2000, 2.5), (4000, 2.25), (6000, 2)], "epoch": [(2000, 1), (4000, 1), (6000, 2)]},
    ),
    "boosting rounds": ("[0]\ttrain-logloss:0.5\n[1]\ttrain-logloss:0.25\n", {"train-logloss": [(0, 0.5), (1, 0.25)]}),
    "the counter between name and value": ("Average loss at step 2000: 1.5\n", {"Average loss": [(2000, 1.5)]}),
    "episodes": (
        "Episode: 1, Total reward: 7, Steps: 70\nEpisode: 2, Total reward: -3, Steps: 30\n",
        {"Total reward": [(1, 7), (2, -3)], "Steps": [(1, 70), (2, 30)]},
    ),
    "units, separators and reprs": (
        "step 1,000 loss=tensor(0.5, device='cuda:0', grad_fn=<NllLoss0>) dt=950ms tok/s=1.5k\n"
        "step 2,000 loss=0,25 dt=1.2s tok/s=1,091,000 eta=1m 3s\n",
        {
            "loss": [(1000, 0.5), (2000, 0.25)],
            "dt": [(1000, 950), (2000, 1200)],
            "tok/s": [(1000, 1500), (2000, 1091000)],
        },
    ),
    "places in the code": (
        "2021-09-03 20:17:51.976 | INFO     | core.trainer:after_iter:246 - "
        "iter: 10/47, total_loss: 10.5, per class: 0.1, 0.2, 0.3\n"
        "I0523 08:45:51.123456  1234 solver.cpp:228] Iteration 20, total_loss = 9.5\n",
        {"total_loss": [(10, 10.5), (20, 9.5)]},
    ),
    "values in a progress bar": (
        "\rmodel.bin:  50%|█ | 1/2 [00:01<00:01, 1.0it/s]"
        "\rEpoch 0:  50%|█ | 1/2 [00:01<00:01, 1.0it/s, v_num=2, loss=0.9]"
        "\rEpoch 0: 100%|██| 2/2 [00:02<00:00, 1.0it/s, v_num=2, loss=0.8]"
        "\rValidation: 100%|██| 5/5 [00:00<00:00, 9it/s]\x1b[A"
        "\rEpoch 0: 100%|██| 2/2 [00:03<00:00, 1.0it/s, v_num=2, loss=0.8]"
        "\rEpoch 1:  50%|█ | 1/2 [00:01<00:01, 1.0it/s, v_num=2, loss=0.7, val_loss=0.75]"
        "\rEpoch 1: 100%|██| 2/2 [00:02<00:00, 1.0it/s, v_num=2, loss=0.6, val_loss=0.75]\n",
        {
            "loss": [(1, 0.9), (2, 0.8), (3, 0.7), (4, 0.6)],
            "val_loss": [(3, 0.75)],
            "epoch": [(1, 0), (2, 0), (3, 1), (4, 1)],
        },
    ),
    "every rank prints": (
        "[rank0]: step 1 loss 0.5\n[rank0]: step 2 loss 0.4\n[rank1]: step 1 loss 0.6\n[rank1]: step 2 loss 0.3\n",
        {"loss": [(1, 0.5), (2, 0.4)]},
    ),
    "no counter at all": ("loss: 0.75\nloss: 0.50\nloss: 0.25\n", {"loss": [(1, 0.75), (2, 0.5), (3, 0.25)]}),
    "no line ends": (
        "epoch: 1/9, loss: 0.5epoch: 2/9, loss: 0.25\n",
        {"loss": [(1, 0.5), (2, 0.25)], "epoch": TWO_EPOCHS},
    ),
    "settings printed again at a restart": (
        "step 1 loss 0.5\nrestarting\nAUG:\n  mixup: 0.8\n  cutmix: 0.5\n  NAME: vit\n  FOCAL_LOSS_ALPHA: 0.25\n"
        "  step 2 loss 0.25\n",
        {"loss": [(1, 0.5), (2, 0.25)]},
    ),
    "a phase for a name": (
        "".join(f"[eval] iter {step}: train 0.{step}1 val 0.{step}2 lr 0.5\n" for step in (1, 2, 3)),
        {
            "train": [(1, 0.11), (2, 0.21), (3, 0.31)],
            "val": [(1, 0.12), (2, 0.22), (3, 0.32)],
            "lr": [(1, 0.5), (2, 0.5), (3, 0.5)],
        },
    ),
    "an epoch after a phase": (
        "Train 0, loss: 0.5\nTest 0, loss: 0.75\nTime: 3.5s - LR: 0.125\n",
        {"loss": [(0, 0.5)], "test/loss": [(0, 0.75)], "Time": [(0, 3.5)], "LR": [(0, 0.125)], "epoch": [(0, 0)]},
    ),
    "the mean of a pass in brackets": (
        "Epoch: [0] [9/10] loss: 0.5 (0.6)\nAveraged stats: loss: 0.5 (0.6)\nTest: [4/4] Acc: 10.0 (30.0)\n",
        {"loss": [(9, 0.5)], "loss_epoch": [(9, 0.6)], "test/Acc": [(9, 30)], "epoch": [(9, 0)]},
    ),
    "a validation's result after its running values": (
        "step 5/9 loss 0.5\nTest: [0/4] Acc@1 1.0 (1.0)\n * Acc@1 60.5\n",
        {"loss": [(5, 0.5)], "test/Acc@1": [(5, 60.5)]},
    ),
    "one name after each validation": (
        "".join(f"step {step}/9 loss 0.5\nTest iter: [0/4]\npsnr: 3{step}.5\n" for step in (1, 2)),
        {"loss": [(1, 0.5), (2, 0.5)], "test/psnr": [(1, 31.5), (2, 32.5)]},
    ),
    "labels before the same name": (
        "Epoch 1\nGenerator: loss 0.5\nCritic: loss 0.75\n",
        {"Generator/loss": [(1, 0.5)], "Critic/loss": [(1, 0.75)], "epoch": [(1, 1)]},
    ),
    "a range in a name, and a full stop at the end": (
        "step 1 loss: 0.5, mAP50-95(B): 0.25.",
        {"loss": [(1, 0.5)], "mAP50-95(B)": [(1, 0.25)]},
    ),
    "batches as headings": (
        "[batch=10/20]:\n\t loss: 0.5\n[batch=20/20]:\n\t loss: 0.25\nValidation Set5\n\t # psnr: 30.5\tBest: 31.5\n",
        {"loss": [(10, 0.5), (20, 0.25)], "val/psnr": [(20, 30.5)]},
    ),
    "another message right after a value": (
        "step 1 loss: 0.252021-01-01 10:00:00.123: W allocator: out of memory\n",
        {"loss": [(1, 0.25)]},
    ),
    "fastai's table, between other lines": (
        "Loading 3 files\nepoch     train_loss  valid_loss  time    \n0         0.51  0.61    00:14\n"
        "Better model found at epoch 0 with valid_loss value: 0.61.\n1         0.42  0.55    00:13\n",
        {
            "train_loss": [(0, 0.51), (1, 0.42)],
            "valid_loss": [(0, 0.61), (1, 0.55)],
            "time": [(0, 14), (1, 13)],
            "epoch": [(0, 0), (1, 1)],
        },
    ),
    "rich's table": (
        "starting\n┏━━━━━━━┳━━━━━━━━━━┓\n┃ Epoch ┃ Val loss ┃\n┡━━━━━━━╇━━━━━━━━━━┩\n"
        "│ 1 │ 0.5 │\n│ 2 │ 0.25 │\n└───┴───┘\n",
        {"Val loss": [(1, 0.5), (2, 0.25)], "epoch": TWO_EPOCHS},
    ),
    "rsl_rl's blocks": (
        "".join(
            f"#########\n    Learning iteration {n}/3    \n\n   Mean action noise std: 0.9{n}\n"
            f"     Mean reward: -{n}.25\nEpisode_Termination/time_out: 0.0000\n---------\n"
            f"  Total timesteps: {n + 1}000\n   Time elapsed: 00:00:0{n + 1}\n    ETA: 00:00:0{3 - n}\n"
            for n in range(3)
        ),
        {
            "Mean action noise std": [(0, 0.9), (1, 0.91), (2, 0.92)],
            "Mean reward": [(0, -0.25), (1, -1.25), (2, -2.25)],
            "Episode_Termination/time_out": [(0, 0), (1, 0), (2, 0)],
        },
    ),
    "JSON behind a logger's prefix": (
        "".join(
            f'2024-01-01 10:00:0{n} INFO stats: {{"step": {n}, "train": {{"loss": 0.{n}}}, "val": {{"loss": 1.{n}}}}}\n'
            for n in (1, 2)
        ),
        {"loss": [(1, 0.1), (2, 0.2)], "val/loss": [(1, 1.1), (2, 1.2)]},
    ),
    "epochs within rounds": (
        "".join(f"Round {r}\nepoch 1 loss 0.{r}2\nepoch 2 loss 0.{r}1\n" for r in (1, 2)),
        {"loss": [(1, 0.12), (2, 0.11), (3, 0.22), (4, 0.21)], "epoch": [(1, 1), (2, 2), (3, 1), (4, 2)]},
    ),
    "a label that takes turns": (
        "".join(f"round {r}, client {c}, loss 0.{r}{c}\n" for r in (1, 2) for c in (1, 2)),
        {"client 1/loss": [(1, 0.11), (2, 0.21)], "client 2/loss": [(1, 0.12), (2, 0.22)]},
    ),
    "writers with a name": (
        "".join(f"[host-{h}] step {s} loss 0.{s}{len(h)}\n" for s in (1, 2) for h in ("a", "bb")),
        {"loss": [(1, 0.11), (2, 0.21)], "host-bb/loss": [(1, 0.12), (2, 0.22)]},
    ),
    "writers with no label, out of time": (
        "".join(f"step {s} loss 0.{s}{w}\n" for first in (1, 4) for w in (1, 2) for s in range(first, first + 3)),
        {"loss": [(s, float(f"0.{s}1")) for s in range(1, 7)]},
    ),
    "a counter with an unknown name": (
        "".join(f"seen={n}00 loss=0.{n}5\n" for n in (1, 2, 3)),
        {"loss": [(100, 0.15), (200, 0.25), (300, 0.35)]},
    ),
    "a step on validation lines only": (
        "".join(
            f"Iter: {e}00 | Dev Loss: 0.{e}1\nIter: {e}50 | Dev Loss: 0.{e}2\nEpoch {e} loss: 0.{e}3\n" for e in (1, 2)
        ),
        {
            "Dev Loss": [(100, 0.11), (150, 0.12), (200, 0.21), (250, 0.22)],
            "loss": [(150, 0.13), (250, 0.23)],
            "epoch": [(150, 1), (250, 2)],
        },
    ),
    "COCO's summary": (
        "Epoch 1 loss 0.5\n Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.25\n",
        {"loss": [(1, 0.5)], "val/AP@0.50:0.95/all/100": [(1, 0.25)], "epoch": [(1, 1)]},
    ),
    "Chinese": (
        "第1轮 训练损失：0.5，验证损失：0.75\n保存最佳模型 (val_loss=0.75)\n",  # noqa: RUF001
        {"训练损失": [(1, 0.5)], "验证损失": [(1, 0.75)], "epoch": [(1, 1)]},
    ),
}

NOT_LOGS = {
    "a score for each class": "".join(f"Class {n}: Accuracy = 0.{n}5\n" for n in range(12)),
    "a score for each subject": "".join(f"Subject: {n} val_loss: 0.{7 * n % 10}5\n" for n in range(1, 9)),
    "a grid search": "".join(f"[CV {n}/5] END C=1;, score=0.{n}5 total time= 0.{n}s\n" for n in range(1, 6)),
    "replies to a ping": "".join(f"64 bytes from host: icmp_seq={n} ttl=57 time=1.{n} ms\n" for n in range(1, 9)),
    "a comparison of models": "Forest\nAccuracy: 0.91\nBoosting\nAccuracy: 0.93\nLinear\nAccuracy: 0.85\n",
    "prose": "We trained for 3 epochs. After epoch 2 the loss was 0.53.\nAt step 100 loss is 0.4 in our runs.\n",
    "a report": "Accuracy: 0.9312\nPrecision: 0.91\n    accuracy                           0.93      1000\n",
    "settings": "epochs: 10\nloss_weight: 0.25\nlr: 0.001\n"
    "Namespace(epoch=3, loss=0.5)\npython a.py --epoch 3 --loss 1\n",
    "nested settings": "MODEL:\n  NAME: a\n  DEPTH: 50\n  NORM: BN\n  FOCAL_LOSS_ALPHA: 0.25\n" * 3,
    "a dict of settings": "{'epoch': 15, 'lr': 0.001, 'dropout': 0.1, 'fp16': False}\n",
    "code": "for epoch in range(10):\n    loss = 0.0\n"
    '    print("Epoch %d, loss: %.4f" % (1, 0.5))  # Epoch 1, loss: 0.5\n',
    "a server": "".join(f"2024-01-01 10:00:0{n} INFO id={n} time=0.{n}2s error rate: 0.0{n}\n" for n in range(5)),
    "ping": "".join(f"4 packets transmitted, {n} received, 0.0% packet loss, time 300{n}ms\n" for n in range(5)),
    "a build": "".join(f"Step {n}/9 : RUN pip install torch==2.{n}.0\n" for n in range(5)),
    "downloads": "".join(f"model.bin:  {n}0%|█ | {n}/10 [00:01<00:01, 1.0it/s]\n" for n in range(5)),
}
