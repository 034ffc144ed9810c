//! What a reviewer has agreed to, in a form that can be compared.
