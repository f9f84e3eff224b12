"""A real model, SmolLM2-135M on llama.cpp, called with the OpenAI SDK."""
