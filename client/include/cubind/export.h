#ifndef CUBIND_EXPORT_H_
#define CUBIND_EXPORT_H_

/* Marks what libcubind exports. Everything else in it is hidden. */
#define CUBIND_EXPORT __attribute__((visibility("default")))

#endif /* CUBIND_EXPORT_H_ */
