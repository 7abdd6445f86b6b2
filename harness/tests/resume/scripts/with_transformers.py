"""Hugging Face's Trainer on a tiny GPT-2, made here, or on a LoRA adapter for it."""

import argparse

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

parser = argparse.ArgumentParser()
parser.add_argument("out")
parser.add_argument("variants", nargs="*")
parser.add_argument("--resume")
args = parser.parse_args()

set_seed(0)
config = GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2)
data = [{"input_ids": row, "labels": row} for row in torch.randint(32, (56, 8))]
settings = TrainingArguments(
    args.out,
    use_cpu=True,
    max_steps=16,
    save_steps=4,
    eval_strategy="steps",
    eval_steps=4,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    learning_rate=0.01,
    save_only_model="only-model" in args.variants,
    ignore_data_skip="no-skip" in args.variants,
    report_to=[],
    disable_tqdm=True,
)
model = GPT2LMHeadModel(config)
if "lora" in args.variants:
    from peft import LoraConfig, get_peft_model

    adapter = LoraConfig(task_type="CAUSAL_LM", r=2, lora_dropout=0.1, fan_in_fan_out=True)
    model = get_peft_model(model, adapter)
Trainer(model, settings, train_dataset=data[:48], eval_dataset=data[48:]).train(args.resume)
