from .validating import CrossValidation as CrossValidation
from .validating import cross_validate as cross_validate
