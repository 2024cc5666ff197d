"""Has vLLM inspect a model's class, which needs neither weights nor a GPU."""

from vllm.model_executor.models.registry import ModelRegistry

assert ModelRegistry.models["LlamaForCausalLM"].inspect_model_cls().is_text_generation_model
