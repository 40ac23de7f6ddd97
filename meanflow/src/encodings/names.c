#include "names.h"

#include <ctype.h>

/* A usual name is a prefix, a stem and a suffix, each from a list in which '|' separates the
 * choices. A list that begins with '|' may be left out. */
#define ANGLE_UNIT "|deg|degs|degree|degrees|rad|radians|dd"
#define POSITION "|t|p|pos|position|trans|translation"
#define QUATERNION "q|quat|quaternion|orientation|rot|rotation"

static const struct {
    role role;
    const char *prefixes, *stems, *suffixes;
} usual_names[] = {
    {ROLE_LATITUDE, "|decimal", "lat|latitude", ANGLE_UNIT "|n|degn|degreesn|degreesnorth"},
    {ROLE_LONGITUDE, "|decimal", "lon|long|lng|longitude",
     ANGLE_UNIT "|e|dege|degreese|degreeseast"},
    {ROLE_X, POSITION, "x", "|m|mm|cm"},
    {ROLE_Y, POSITION, "y", "|m|mm|cm"},
    {ROLE_Z, POSITION, "z", "|m|mm|cm"},
    {ROLE_W, "", "w", ""},
    {ROLE_QW, QUATERNION, "w", ""},
    {ROLE_QX, QUATERNION, "x", ""},
    {ROLE_QY, QUATERNION, "y", ""},
    {ROLE_QZ, QUATERNION, "z", ""},
    {ROLE_RX, "r|rotvec", "x", ANGLE_UNIT},
    {ROLE_RY, "r|rotvec", "y", ANGLE_UNIT},
    {ROLE_RZ, "r|rotvec", "z", ANGLE_UNIT},
    {ROLE_TORSION, "", "phi|psi|omega|chi|theta|alpha|beta|gamma|delta|epsilon|zeta", ANGLE_UNIT},
    {ROLE_TORSION, "chi|theta", "0|1|2|3|4|5|6|7|8|9", ANGLE_UNIT},
    {ROLE_EULER, "", "roll|pitch|yaw", ANGLE_UNIT},
    {ROLE_EULER, "roll|pitch|yaw", "x|y|z", ANGLE_UNIT},
    {ROLE_INDEX, "", "id|index|rowid|rownames|unnamed0", ""},
};

/* Only its letters and digits count. */
static role role_of_spelling(const char *text, size_t size)
{
    char name[32];
    size_t length = 0;
    for (size_t i = 0; i < size && length < sizeof name; i++)
        if (isalnum((unsigned char)text[i]))
            name[length++] = text[i];
    for (int i = 0; i < LENGTH(usual_names); i++) {
        for (size_t stem = 0; stem < length; stem++) {
            bool begins = nn_is_listed(name, stem, usual_names[i].prefixes);
            for (size_t end = stem + 1; begins && end <= length; end++)
                if (nn_is_listed(name + stem, end - stem, usual_names[i].stems) &&
                    nn_is_listed(name + end, length - end, usual_names[i].suffixes))
                    return usual_names[i].role;
        }
    }
    return ROLE_NONE;
}

static role role_of(const char *name)
{
    role found = role_of_spelling(name, strlen(name));
    if (found)
        return found;
    /* Logs name a part of a pose by its path, as in pose.orientation.w, or by its frames, as in
     * q_RS_w; with or without a unit in brackets. */
    const char *separators = "_./ ";
    size_t end = strcspn(name, "[(");
    while (end > 0 && name[end - 1] == ' ')
        end--;
    const char *const parts[] = {"position", "orientation", "quaternion", "quat"};
    for (int i = 0; !found && i < LENGTH(parts); i++) {
        const char *part = strcasestr(name, parts[i]);
        if (part && part < name + end)
            found = role_of_spelling(part, (size_t)(name + end - part));
    }
    if (!found && end > 3 && strchr(separators, name[end - 2]) && strchr(separators, name[1]))
        found = role_of_spelling((char[]){name[0], name[end - 1]}, 2);
    bool of_pose = found >= ROLE_X && found <= ROLE_QZ;
    return of_pose ? found : role_of_spelling(name, end);
}

static bool names_an_identifier(const char *name)
{
    const char *last = name + strlen(name);
    while (last > name && isalnum((unsigned char)last[-1]))
        last--;
    const size_t length = strlen(last), first = strcspn(name, "_. ");
    const bool is_camel_case = length > 2 && islower((unsigned char)last[length - 3]) &&
                               (same(last + length - 2, "Id") || same(last + length - 2, "ID"));
    return is_camel_case || nn_is_listed(last, length, "id|uuid|guid") ||
           nn_is_listed(name, first, "id");
}

void find_roles(const nn_table *t, role *roles)
{
    for (int64_t column = 0; column < t->columns; column++) {
        if (!t->names)
            roles[column] = ROLE_NONE;
        else if (column == 0 && !*t->names[0])
            roles[column] = ROLE_INDEX;
        else
            roles[column] = role_of(t->names[column]);
        if (t->names && roles[column] == ROLE_NONE && names_an_identifier(t->names[column]))
            roles[column] = ROLE_IDENTIFIER;
    }
}

/* ---- Units ---- */

static size_t count_letters(const char *text)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    return length;
}

/* From the last word of a name, or the first of a unit. */
static double angle_unit_in(const char *text, bool is_name)
{
    if (strstr(text, "\xC2\xB0") || strstr(text, "(\xB0") || same(text, "\xB0"))
        return 180 / AD_PI;
    const char *word = text + strspn(text, "[(");
    if (is_name) {
        word = text + strlen(text);
        word -= word > text && strchr("])", word[-1]);
        while (word > text && isalpha((unsigned char)word[-1]))
            word--;
        if (word == text)
            return 0;
    }
    if (nn_is_listed(word, count_letters(word), "deg|degree|degrees"))
        return 180 / AD_PI;
    return nn_is_listed(word, count_letters(word), "rad|radian|radians") ? 1 : 0;
}

double stated_angle_unit(const nn_table *t, int64_t column)
{
    double unit = t->units ? angle_unit_in(t->units[column], false) : 0;
    return unit || !t->names ? unit : angle_unit_in(t->names[column], true);
}
