"""The 3D ResNet (Hara, Kataoka and Satoh 2018)."""
