<!-- DEVICE=2 NCCL_NVB_DISABLE=0 -->
<system version="1"><cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="85">
<pci busid="0:1:0.0" class="0x03" link_speed="8 GT/s" link_width="16"><gpu dev="0" sm="70" rank="0" gdr="1"><nvlink target="0:2:0.0" count="2" tclass="0x03"/></gpu></pci>
<pci busid="0:2:0.0" class="0x03"><gpu dev="1" sm="70" rank="1"><nvlink target="0:1:0.0" count="2" tclass="0x03"/><nvlink target="0:3:0.0" count="1" tclass="0x03"/></gpu></pci>
<pci busid="0:3:0.0" class="0x03"><gpu dev="2" sm="70" rank="2"><nvlink target="0:2:0.0" count="1" tclass="0x03"/></gpu></pci>
<nic><net name="eth0" dev="0" speed="10000"/></nic>
</cpu></system>
