from .local import kernel_smooth as kernel_smooth
