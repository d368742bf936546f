/* Random convolutional networks, as text for write_model. */
#pragma once

/* Its values stay near 1, and a rounding error in it stays small. Valid until the next call. */
const char *random_graph(void);
