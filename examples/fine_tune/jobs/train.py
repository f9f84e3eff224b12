"""Fine-tunes a causal language model on lines of text. torchrun starts one copy for each GPU."""

import argparse
import os
from pathlib import Path

import torch
import transformers

CHECKPOINTS = Path("/opt/ml/checkpoints")
MAX_TOKENS = 512

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, required=True)
parser.add_argument("--learning-rate", type=float, required=True)
options = parser.parse_args()

base = os.environ["SM_CHANNEL_BASE"]
model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
tokenizer = transformers.AutoTokenizer.from_pretrained(base)
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
files = sorted(Path(os.environ["SM_CHANNEL_TRAIN"]).glob("*.txt"))
lines = [line for file in files for line in file.read_text().splitlines() if line]

has_gpu = torch.cuda.is_available()
trainer = transformers.Trainer(
    model=model,
    args=transformers.TrainingArguments(
        output_dir=str(CHECKPOINTS),
        num_train_epochs=options.epochs,
        learning_rate=options.learning_rate,
        save_strategy="epoch",
        save_total_limit=2,
        bf16=has_gpu,
        use_cpu=not has_gpu,
        report_to="none",
    ),
    train_dataset=[tokenizer(line, truncation=True, max_length=MAX_TOKENS) for line in lines],
    data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
    processing_class=tokenizer,
)
result = trainer.train(resume_from_checkpoint=any(CHECKPOINTS.glob("checkpoint-*")))
trainer.save_model(os.environ["SM_MODEL_DIR"])  # Only the first process writes.
if trainer.is_world_process_zero():
    print(f"final loss={result.training_loss}")
