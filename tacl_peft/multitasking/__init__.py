"""How one model reads several tasks: the multi-task paper's variants."""
