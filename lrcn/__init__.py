"""LRCN: AlexNet's fc6 into an LSTM (Donahue et al. 2015)."""
