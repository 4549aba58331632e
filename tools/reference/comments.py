"""Rewrites a public header for Doxygen, so that its comments can stay plain text.

- A `//` comment at the margin describes the header, and opens its page.
- A `///` comment covers the declarations below it, up to a blank line, another comment or a
  special member. In a struct it covers one declaration, as a `///<` comment does anywhere.
- What is in `detail` or `simd` is left out. So are macros, a rule's `Constants`, what a comment
  that starts with "Internal" covers, and the members after `protected:  // Internal.`

It goes by lines and their indents, which clang-format fixes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

FORWARD_DECLARATION = re.compile(r"^namespace .*\n.*;\n\}\n", re.MULTILINE)
HIDDEN_NAMESPACE = re.compile(
    r"^namespace (reel::)?(detail|simd)\b.*?^\}  // namespace \S+\n", re.MULTILINE | re.DOTALL
)
RULE_CONSTANTS = re.compile(r"(^  ///.*\n)*^  struct Constants \{\n(.*\n)*?  \};\n", re.MULTILINE)
MACRO_LINES = re.compile(r"^(?:#(?!ifdef|else|endif)|REEL_\w+\()(?:.*\\\n)*.*\n", re.MULTILINE)
MARGIN_COMMENT = re.compile(r"(?:^//(?!/).*\n)+", re.MULTILINE)
TRAILING_COMMENT = re.compile(r"^( *)(\S.*?) +///< (.*(?:\n +///< .*)*)", re.MULTILINE)
SPECIAL_MEMBER = re.compile(r"^~|operator=\(|&& other\)|&\) (const )?= (default|delete)")
FIELD_LIST = re.compile(r"( +[\w:<>]+) (\w+(?: = [^,]+)?(?:, \w+(?: = [^,]+)?)+);")


def escaped(text: str) -> str:
    """Plain text with `code`, in Doxygen's markup."""
    text = re.sub(r"[\\@&$#<>%\"]|--", r"\\\g<0>", text)
    return re.sub(r"`([^`]*)`", r"<tt>\1</tt>", text)


def paragraphs(text: str) -> str:
    """Likewise, and indented ones keep their layout."""
    return "\n\n".join(
        f"\\verbatim\n{part}\n\\endverbatim" if part.startswith(" ") else escaped(part)
        for part in text.strip("\n").split("\n\n")
    )


def doc_comment(text: str, is_type: bool) -> str:
    """A member's whole text is its brief, so that it is shown once, under the signature."""
    if text.startswith("Internal"):
        return "/** \\private */"
    body = paragraphs(text) if is_type else escaped(" ".join(text.split()))
    return f"/** \\brief {body} */"


def as_leading_comment(match: re.Match[str]) -> str:
    indent, code, text = match.groups()
    return f"{indent}/// {re.sub(r' +///< ', indent + '/// ', text)}\n{indent}{code}"


@dataclass
class Scope:
    """A namespace, or the body of a type or a function."""

    indent: int
    is_struct: bool = False
    comment: str = ""


def with_own_comments(lines: list[str]) -> Iterator[str]:
    """Gives each declaration the comment that covers it."""
    scopes = [Scope(0)]
    pending: list[str] = []
    starts_declaration = True
    for line in lines:
        code = line.strip()
        indent = len(line) - len(line.lstrip())
        if code.startswith("///"):
            pending.append(code[4:])
            continue
        if code in ("", "public:", "protected:", "private:") or code.startswith("//"):
            scopes[-1].comment = ""
            yield line
            continue
        if code.startswith("}") and indent < scopes[-1].indent:
            scopes.pop()
        scope = scopes[-1]
        if pending or (scope.is_struct and starts_declaration) or SPECIAL_MEMBER.search(code):
            scope.comment = "\n".join(pending)
        is_covered = pending or (starts_declaration and indent == scope.indent)
        is_type = code.startswith(("class ", "struct "))
        fields = FIELD_LIST.fullmatch(line) if scope.is_struct else None
        for part in [f"{fields[1]} {f};" for f in fields[2].split(", ")] if fields else [line]:
            if scope.comment and is_covered and not code.startswith("}"):
                yield doc_comment(scope.comment, is_type)
            yield part
        pending = []
        if code.endswith("{") and not code.startswith("namespace"):
            scopes.append(Scope(scope.indent + 2, is_struct=code.startswith("struct ")))
        starts_declaration = code.endswith((";", "{", "}"))


def for_doxygen(header: str, folder: str, stem: str) -> str | None:
    """None if nothing in it is public."""
    text = header
    for hidden in (FORWARD_DECLARATION, HIDDEN_NAMESPACE, RULE_CONSTANTS, MACRO_LINES):
        text = hidden.sub("", text)
    if not re.search(r"^namespace ", text, re.MULTILINE):
        return None
    description = "\n".join(MARGIN_COMMENT.findall(text))
    description = re.sub(r"^// ?", "", description, flags=re.MULTILINE)
    text = MARGIN_COMMENT.sub("", text).replace("protected:  // Internal.", "private:")
    text = TRAILING_COMMENT.sub(as_leading_comment, text)
    text = "\n".join(with_own_comments(text.splitlines()))

    group = f"{folder}_{stem}"
    opening, closing = f"/** \\addtogroup {group}\n@{{ */", "/** @} */"
    text = re.sub(r"^namespace .*", lambda m: f"{m[0]}\n{opening}", text, flags=re.MULTILINE)
    text = re.sub(r"^\}  // namespace.*", f"{closing}\n}}", text, flags=re.MULTILINE)
    return (
        f"/** \\file */\n/** \\defgroup {group} <reel/{folder}/{stem}.h>\n\\ingroup {folder}\n\n"
        f"{paragraphs(description)} */\n{text}\n"
    )
