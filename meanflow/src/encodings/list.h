/* The encodings. Each is defined in the file of its name, and the build reads this list too. Of
 * those for one manifold, the earlier has the first pick of the columns. */
ENCODING(euclidean)
ENCODING(latitude_longitude)
ENCODING(unit_vector)
ENCODING(angles)
ENCODING(quaternion)
ENCODING(rotation_vector)
ENCODING(rotation_matrix)
ENCODING(position)
ENCODING(coordinates)
ENCODING(image)
