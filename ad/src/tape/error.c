#include <dualtape/ad.h>

#include <stdarg.h>
#include <stdio.h>

bool ad_error_set(ad_error *error, const char *format, ...)
{
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
    return false;
}

bool ad_error_prefix(ad_error *error, const char *format, ...)
{
    if (!error)
        return false;
    ad_error context, cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.message, sizeof context.message, format, arguments);
    va_end(arguments);
    return ad_error_set(error, "%s: %s", context.message, cause.message);
}
