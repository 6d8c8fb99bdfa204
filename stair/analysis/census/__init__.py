"""How much of people a dataset's videos show: the paper's Figures 3 to 5, with another detector than its OpenPose."""
